"""Sample a model's posterior, doubling the chain length until convergence."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeszoo.inference.core.check_result import MIN_ESS, R_HAT_LIMITS, Check
from bayeszoo.inference.core.draws import Draws, SamplerRun, flatten_draws
from bayeszoo.inference.core.expectations import Moments
from bayeszoo.inference.core.model import Model, Posterior, to_datatree
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import create_rng, validate_integer
from bayeszoo.inference.utils.display import Displayed, TextTable, format_with_error
from bayeszoo.inference.utils.progress import check_cost
from bayeszoo.inference.workflow.adequacy import ModelFit, assess_model_fit
from bayeszoo.inference.workflow.check import check_draws, compute_diagnostics
from bayeszoo.inference.workflow.user_model import as_model

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree

METHODS = {
    "mcmc": "MCMC",
    "advi": "mean-field ADVI",
    "fullrank_advi": "full-rank ADVI",
    "laplace": "the Laplace approximation",
}
CHAIN_LENGTHS = (1000, 2000, 4000, 8000, 16_000, 32_000)
MAX_STORED_VALUES = 5 * 10**8  # 4 GB of float64
MAX_DISPLAYED_ROWS = 40
GRAPH_CHECK_TUNE = 500
ESS_MARGIN = 1.5  # the check applies MIN_ESS to the same draws, so sampling stops well above it


@dataclass(frozen=True, eq=False, repr=False)
class Fit[M: Model](Posterior[M], Displayed):
    """The result of `bz.fit`: posterior draws, and the settings that reproduce them.

    `idata` holds the draws for ArviZ, and `check` compares them with the exact answer.
    `graph_check` does the same for a PyMC sampler on the PyMC graph, if that was asked for.
    `model_fit` says whether the model suits the data.
    """

    model: M
    sample: SamplerRun
    seed: int | None
    tune: int
    graph_check: Check | None = None

    @property
    def draws(self) -> Draws:
        return self.sample.draws

    @cached_property
    def idata(self) -> DataTree:
        if self.sample.idata is None:
            return to_datatree(self.model, self.draws)
        return self.sample.idata

    @cached_property
    def moments(self) -> dict[str, Moments]:
        return {name: Moments.from_draws(values) for name, values in self.scalars.items()}

    @cached_property
    def check(self) -> Check:
        """The same as `bz.check(fit.model, fit.idata)`."""
        result = check_draws(self.model, self.draws, self.sample.divergences, self.scalars)
        if self.sample.approximation and result.no_exact:  # independent draws always look converged
            return replace(
                result, defects=("without an exact answer an approximation is unchecked",)
            )
        return result

    @cached_property
    def model_fit(self) -> ModelFit:
        """Whether the model suits the data. `check` says only that it was computed correctly."""
        return assess_model_fit(self)

    @property
    def checks(self) -> dict[str, Check]:
        if self.graph_check is None:
            return {"bz.fit": self.check}
        sampler_name = "pm.Slice" if self.model.no_gradient else "NUTS"
        return {"bz.fit": self.check, f"{sampler_name} on the PyMC graph": self.graph_check}

    @property
    def source(self) -> str:
        return METHODS[self.method]

    @property
    def method(self) -> str:
        return self.sample.approximation.method if self.sample.approximation else "mcmc"

    @property
    def elbo(self) -> float | None:
        return self.sample.approximation.elbo if self.sample.approximation else None

    @property
    def elbo_gap(self) -> float | None:
        """Exact log evidence − ELBO: the KL divergence from an approximation to the posterior."""
        if self.elbo is None or not (exact := self.model.find_exact()):
            return None
        return exact.log_evidence - self.elbo

    @property
    def summary(self) -> str:
        """How the draws were made, and for an approximation how good it is."""
        chains, draws = self.shape
        approximation = self.sample.approximation
        if approximation is None:
            return f"{chains} chains of {draws:,} draws, after {self.tune:,} of warm-up"
        text = f"{chains * draws:,} draws from {METHODS[approximation.method]}, with ELBO "
        text += format_with_error(approximation.elbo, approximation.elbo_error)
        if self.elbo_gap is not None:
            divergence = format_with_error(self.elbo_gap, approximation.elbo_error)
            text += f", which is {divergence} below the exact log evidence"
        return text

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return next(iter(self.draws.values())).shape[:2]

    def predict(self, X: Any = None) -> Any:
        return self.model.predict(flatten_draws(self.draws), X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NetCDF file, which `bz.load` and ArviZ both open."""
        from bayeszoo.inference.workflow.storage import save_fit

        save_fit(path, self.model, self.sample._replace(idata=self.idata), self.seed, self.tune)

    @property
    def headline(self) -> str:
        return f"{self.model.title} ({self.model.description}): {self.summary}."

    @property
    def tables(self) -> list[TextTable]:
        rows = [
            [name, f"{moments.mean:.4g}", f"{moments.sd:.3g}"]
            for name, moments in self.moments.items()
        ]
        if len(rows) > MAX_DISPLAYED_ROWS:
            rows[MAX_DISPLAYED_ROWS:] = [[f"and {len(rows) - MAX_DISPLAYED_ROWS:,} more", "", ""]]
        return [TextTable(["variable", "mean", "sd"], rows)]


def fit(
    model: Model | pm.Model,
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = 0,
    *,
    method: str = "mcmc",
    tune: int | None = None,
    cores: int | None = None,
    check_graph: bool = False,
) -> Fit:
    """Draw from the posterior of a model of the zoo, or of your own `pm.Model`.

    Args:
        draws: The length of each chain. By default 1,000, doubled up to 32,000 until R-hat and
            the effective sample size are good or the model's budget is spent.
        chains, tune, cores: As in `pm.sample`. The draws depend on `seed`, and not on `cores`.
        method: "mcmc", or for a Gaussian approximation "advi", "fullrank_advi" or "laplace".
        check_graph: Also check draws that a PyMC sampler takes from the PyMC graph's density.

    Returns:
        A Fit, with `idata`, `check`, `predict(X)` and `save(path)`.

    >>> bz.fit(bz.NoisyClassifier.example()).check.passed
    True
    """
    model = as_model(model)
    if draws is not None:
        draws = validate_integer("draws", draws, minimum=1)
    chains = validate_integer("chains", chains, minimum=1)
    tune = model.tune if tune is None else validate_integer("tune", tune)
    cores = (os.cpu_count() or 1) if cores is None else validate_integer("cores", cores, minimum=1)
    lengths = _plan_chain_lengths(model, draws, chains, tune)
    if method not in METHODS:
        raise InputError(f"method must be one of {list(METHODS)}, not {method!r}")
    if method != "mcmc":
        from bayeszoo.inference.workflow.approximate import fit_approximation

        sample = fit_approximation(model, method, (chains, lengths[0]), create_rng(seed))
        return Fit(model, sample, seed, 0)
    seconds = 60 * chains * (lengths[0] + tune) / model.longest_chain
    check_cost("sampling", seconds, "use fewer features, rows or draws")
    runs = model.sample_chains(lengths, chains, create_rng(seed), tune, min(cores, chains))
    fits = (Fit(model, run, seed, tune) for run in runs)
    result = _select_first_converged(fits) if draws is None else next(fits)
    if check_graph:
        return replace(result, graph_check=_check_graph(model, seed, min(cores, chains)))
    return result


def as_fit(subject: Fit | Model | pm.Model, seed: int | None = 0) -> Fit:
    """Return `subject` if it is a Fit, and otherwise its default fit."""
    return subject if isinstance(subject, Fit) else fit(subject, seed=seed)


def _plan_chain_lengths(model: Model, draws: int | None, chains: int, tune: int) -> list[int]:
    """Return the chain lengths to try, within the model's budget and MAX_STORED_VALUES."""
    first_length, *longer_lengths = CHAIN_LENGTHS if draws is None else (draws,)
    parameter_count = sum(math.prod(shape) for shape in model.layout.shapes.values())
    values_per_draw = 4 * parameter_count + 4  # allows for derived variables
    if chains * (first_length + tune) * values_per_draw > MAX_STORED_VALUES:
        raise InputError(f"{chains:,} chains of {first_length + tune:,} draws would take over 4 GB")
    max_length = min(model.longest_chain, MAX_STORED_VALUES / (4 * chains * values_per_draw))
    return [first_length, *(length for length in longer_lengths if length <= max_length)]


def _select_first_converged(fits: Iterable[Fit]) -> Fit:
    """Return the first of `fits` whose scalars all have a good ESS and R-hat, or the last."""
    for result in fits:
        if all(
            min(row.ess_bulk, row.ess_tail) >= ESS_MARGIN * MIN_ESS
            and not row.r_hat > R_HAT_LIMITS[0]
            for row in compute_diagnostics(result.scalars)
        ):
            break
    return result


def _check_graph(model: Model, seed: int | None, cores: int) -> Check:
    """Check draws from a PyMC sampler, which reads the graph and no NumPy implementation."""
    import pymc as pm

    # By default PyMC would select nutpie, which compiles for seconds in every process.
    step = "Slice" if model.no_gradient else "NUTS"
    runs = model.graph.sample_chains(
        model.layout, CHAIN_LENGTHS, 4, create_rng(seed), GRAPH_CHECK_TUNE, cores, step
    )
    try:
        return _select_first_converged(
            Fit(model, run, seed, GRAPH_CHECK_TUNE) for run in runs
        ).check
    except pm.exceptions.SamplingError:
        return Check([], [], defects=("the graph gives no probability to its starting point",))
