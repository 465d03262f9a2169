"""The audit's built-in samplers, each a function from a `pm.Model` to a DataTree."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bayeszoo.inference.core.draws import SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.workflow.fit import fit

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

type Sampler = Callable[..., DataTree] | None
"""Called with the graph, and with `seed` if it has such a parameter. None is `bz.fit`."""

SAMPLER_OPTIONS: dict[str, Any] = {"chains": 4, "cores": 1, "progressbar": False}


def run_sampler(sampler: Sampler, model: Model, seed: int, draws: int | None = None) -> SamplerRun:
    """Run `sampler` on `model`. The chain length `draws` applies only to `bz.fit`."""
    if sampler is None:
        return fit(model, draws, seed=seed, cores=1).sample
    with model.pymc as graph:
        return model.layout.read_datatree(call_with_seed(sampler, graph, seed))


def call_with_seed(sampler: Callable[..., DataTree], graph: pm.Model, seed: int) -> DataTree:
    takes_seed = "seed" in inspect.signature(sampler).parameters
    return sampler(graph, seed=seed) if takes_seed else sampler(graph)


def sample_nuts(graph: pm.Model, seed: int) -> DataTree:
    import pymc as pm

    _, step_classes = pm.sampling.mcmc.assign_step_methods(graph)
    differentiable = issubclass(next(iter(step_classes)), pm.NUTS)
    step = None if differentiable else pm.NUTS()  # overrides the registered hyperplane step
    return pm.sample(step=step, nuts_sampler="pymc", random_seed=seed, **SAMPLER_OPTIONS)


def sample_nutpie(graph: pm.Model, seed: int) -> DataTree:
    import nutpie

    return nutpie.sample(
        nutpie.compile_pymc_model(graph), chains=4, cores=1, seed=seed, progress_bar=False
    )


def sample_slice(graph: pm.Model, seed: int) -> DataTree:
    import pymc as pm

    return pm.sample(step=pm.Slice(), random_seed=seed, **SAMPLER_OPTIONS)


def sample_smc(graph: pm.Model, seed: int) -> DataTree:
    import pymc as pm

    return pm.sample_smc(random_seed=seed, **SAMPLER_OPTIONS)


def sample_advi(graph: pm.Model, seed: int) -> DataTree:
    import pymc as pm

    return pm.fit(random_seed=seed, progressbar=False).sample(4000, random_seed=seed)


BUILTIN_SAMPLERS: dict[str, Sampler] = {
    "bayeszoo": None,
    "nuts": sample_nuts,
    "nutpie": sample_nutpie,
    "slice": sample_slice,
    "smc": sample_smc,
    "advi": sample_advi,
}
