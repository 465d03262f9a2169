"""Sampling, likelihoods and predictions derived from a PyMC graph: the defaults of `Model`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.inference.core.draws import Draws, Layout, SamplerRun
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.pymc_compat import means
from bayeszoo.inference.pymc_compat.families import CUSTOM, find_joint_variables, get_family
from bayeszoo.inference.pymc_compat.graphs import build_interpreter, freeze_graph, is_random
from bayeszoo.inference.pymc_compat.private_api import reseed_rngs
from bayeszoo.inference.pymc_compat.probability_mass import find_point_masses
from bayeszoo.inference.pymc_compat.snapshot import Snapshot
from bayeszoo.inference.pymc_compat.terms import NoDensityError, infer_static_shape
from bayeszoo.inference.utils.suppression import pymc_lock

if TYPE_CHECKING:
    from pytensor.graph import Variable


def list_density_terms(model: pm.Model) -> list[tuple[Any, ...]]:
    """Return each term with its value and transform. Nodes compare by identity."""
    terms = [*model.basic_RVs, *model.potentials]
    return [
        (term, model.rvs_to_values.get(term), model.rvs_to_transforms.get(term)) for term in terms
    ]


class _PredictionGraphs(NamedTuple):
    """One graph for each observed variable, and its value at the first draw."""

    outputs: list[Variable]
    first_values: list[np.ndarray]


class Graph:
    """A `pm.Model` as functions of draws, with its data at the time of construction.

    Its rows are the terms of its pointwise likelihood.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self._terms = list_density_terms(model)
        self.snapshot = Snapshot(model)
        self._coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}

    @property
    def changed(self) -> bool:
        return list_density_terms(self.model) != self._terms or self.snapshot.data_changed

    @cached_property
    @pymc_lock()
    def layout(self) -> Layout:
        named = self.model.named_vars_to_dims.items()
        return Layout(
            {rv.name: value.type.shape for rv, value in self.snapshot.placeholders.items()},
            {name: dims for name, dims in named if set(dims) <= set(self._coords)},
            self._coords,
        )

    def sample_chains(
        self,
        layout: Layout,
        lengths: Iterable[int],
        chains: int,
        rng: np.random.Generator,
        tune: int,
        cores: int,
        step: str | None,
    ) -> Iterator[SamplerRun]:
        """Yield a `pm.sample` run for each of `lengths`. `step` names a step method, if any."""
        if not layout.shapes:
            raise InputError("the model has no free variable, so there is nothing to sample")
        options = {"quiet": True, "compute_convergence_checks": False, "model": self.model}
        for length in lengths:
            if not self.model.free_RVs:  # the model fixes every parameter
                fixed = {name: self.model[name].eval() for name in layout.shapes}
                yield SamplerRun(
                    {
                        name: np.full((chains, length, *value.shape), value)
                        for name, value in fixed.items()
                    }
                )
                continue
            with pymc_lock():
                if step:
                    cores = 1  # more would spawn processes, which need a main guard in the caller
                    # Slice moves one coordinate at a time even in a block: one density to compile.
                    blocked = {"blocked": True} if step == "Slice" else {}
                    options["step"] = getattr(pm, step)(model=self.model, **blocked)
                idata = pm.sample(
                    length, tune=tune, chains=chains, cores=cores, random_seed=rng, **options
                )
            if idata["posterior"].sizes["draw"] < length:  # PyMC swallows Ctrl-C
                raise KeyboardInterrupt
            yield layout.read_datatree(idata)

    @cached_property
    @pymc_lock()
    def _observed_values(self) -> dict[Variable, np.ndarray]:
        observed = self.snapshot.observed
        frozen = freeze_graph(list(observed.values()), self.snapshot.shared_values)
        arrays = build_interpreter([], frozen)()
        return dict(zip(observed, map(np.asarray, arrays), strict=True))

    def _reduce_to_rows(self, rv: Variable, values: Any) -> Any:
        """Flatten `values` of `rv` to one per row, averaging a multivariate observation."""
        support_ndim = getattr(rv.owner.op, "ndim_supp", 0)
        if get_family(rv.owner.op) == CUSTOM:  # its ndim_supp may be wrong
            with suppress(NoDensityError):
                support_ndim = rv.ndim - self.snapshot.log_densities[rv].ndim
        return values.mean(axis=tuple(range(-min(support_ndim, values.ndim), 0))).ravel()

    @cached_property
    @pymc_lock()
    def observed(self) -> np.ndarray:
        return np.concatenate(
            [[], *(self._reduce_to_rows(*pair) for pair in self._observed_values.items())]
        )

    @cached_property
    @pymc_lock()
    def observations(self) -> Observations:
        values = np.concatenate(
            [[], *(values.ravel() for values in self._observed_values.values())]
        )
        is_mass = [
            find_point_masses(self.model, self.snapshot, *pair)
            for pair in self._observed_values.items()
        ]
        mass_values = values[np.concatenate([[], *map(np.ravel, is_mass)]) > 0]
        ordered = len(self._observed_values) == 1
        return Observations(values, len(mass_values), ordered, discrete_values=np.sort(mass_values))

    @cached_property
    def _pointwise_log_likelihood(self) -> _DrawwiseFunction:
        logps = [self.snapshot.log_densities[rv] for rv in self._observed_values]
        for (rv, values), logp in zip(self._observed_values.items(), logps, strict=True):
            shape = infer_static_shape(logp)
            has_wrong_size = shape is not None and np.prod(shape) != len(
                self._reduce_to_rows(rv, values)
            )
            if has_wrong_size or find_joint_variables(rv, self.snapshot.transforms):
                raise InputError(f"the likelihood of '{rv.name}' does not split into its rows")
        return _DrawwiseFunction(self.snapshot, logps)

    @pymc_lock()
    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        return self._pointwise_log_likelihood(draws, rows)

    @pymc_lock()
    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        try:
            values = pm.draw(
                freeze_graph(self.snapshot.free_rvs, self.snapshot.shared_values),
                count,
                random_seed=rng,
            )
        except NotImplementedError as error:
            raise InputError(f"the prior cannot be sampled: {error}") from None
        return dict(zip(self.layout.shapes, values, strict=True))

    @cached_property
    def _replicates(self) -> _DrawwiseFunction:
        return _DrawwiseFunction(
            self.snapshot,
            self.snapshot.bind_free_variables(
                [self._reduce_to_rows(y, y) for y in self._observed_values]
            ),
        )

    @pymc_lock()
    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._replicates(draws, rows, rng)

    @property
    def predicts_categories(self) -> bool:
        return any(get_family(rv.owner.op) == "Categorical" for rv in self._observed_values)

    @pymc_lock()
    def predict(self, draws: Draws, X: Any = None) -> Any:
        """The predictive mean of the observed variables. `X` maps pm.Data names to new values."""
        outputs, first_values = self._build_predictions(draws, X, mean=True)
        predicted = _DrawwiseFunction(self.snapshot, outputs).mean(draws)
        new_data = means.read_new_data(self.snapshot, {} if X is None else X)
        if np.isnan(predicted).any() and not any(
            np.isnan(values).any() for values in new_data.values()
        ):
            raise InputError(
                f"the model cannot predict these rows: PyMC's mean or random draws are NaN for "
                f"{np.isnan(predicted).sum()} of the {predicted.size} values"
            )
        if self.predicts_categories and len(first_values) == 1:
            return predicted.reshape(first_values[0].shape)
        return float(predicted[0]) if X is None and len(predicted) == 1 else predicted

    @pymc_lock()
    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        if self.predicts_categories:
            raise InputError("categories have no interval; predict gives their probabilities")
        outputs, first_values = self._build_predictions(draws, X, mean)
        if mean and any(map(is_random, outputs)):
            raise InputError("PyMC has no formula for this model's mean; ask for an observation")
        function = _DrawwiseFunction(self.snapshot, outputs)
        rows = np.arange(sum(map(np.size, first_values)))
        if draws:
            return function(draws, rows, rng)
        return np.concatenate([function(draws, rows, None if i else rng) for i in range(count)])

    def _build_predictions(self, draws: Draws, X: Any, mean: bool) -> _PredictionGraphs:
        """Build the graphs of the predictive mean, or of new observations, for the data `X`."""
        new_data = means.read_new_data(self.snapshot, {} if X is None else X)
        if not self._observed_values:
            raise InputError("the model has no observed variable to predict")
        inputs = self.snapshot.placeholders
        try:  # once with NumPy, which unlike the compiled function checks every index
            outputs = means.build_predictions(self.snapshot, self._observed_values, new_data, mean)
            first_draw = [
                np.reshape(draws[rv.name], (-1, *value.type.shape))[0].astype(value.dtype)
                for rv, value in inputs.items()
            ]
            first_values = build_interpreter(list(inputs.values()), outputs)(
                *first_draw, rng=np.random.default_rng(0)
            )
        except InputError:
            raise
        except (ValueError, TypeError, IndexError, AssertionError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"the model cannot predict these rows: {cause}") from error
        return _PredictionGraphs(outputs, first_values)

    @pymc_lock()
    def describe_settings(self) -> dict[str, str]:
        return {
            "free variables": ", ".join(rv.name for rv in self.snapshot.free_rvs) or "none",
            "model": "; ".join(
                " ".join(line.split()) for line in self.model.str_repr().splitlines()
            ),
        }


class _DrawwiseFunction:
    """Graph outputs, flattened and joined, as a function of draws of the free variables."""

    def __init__(self, snapshot: Snapshot, outputs: list[Variable]) -> None:
        self.free = snapshot.placeholders
        joined = pt.concatenate([output.ravel().astype("float64") for output in outputs])
        inputs = list(self.free.values())
        self.function = pm.compile(inputs, joined, random_seed=0, on_unused_input="ignore")

    def _get_sample_shape(self, draws: Draws) -> tuple[int, ...]:
        """Return the leading axes of `draws`. A model with no free variable has one draw."""
        if not self.free:
            return (1,)
        rv = next(iter(self.free))
        shape = np.shape(draws[rv.name])
        return shape[: len(shape) - rv.ndim]

    def _iterate_values(self, draws: Draws) -> Iterator[np.ndarray]:
        arrays = [np.asarray(draws[rv.name], value.dtype) for rv, value in self.free.items()]
        for index in np.ndindex(self._get_sample_shape(draws)):
            yield self.function(*(array[index] for array in arrays))

    def mean(self, draws: Draws) -> np.ndarray:
        """Average the outputs over `draws`, in memory that does not grow with their number."""
        return np.asarray(sum(self._iterate_values(draws))) / np.prod(self._get_sample_shape(draws))

    def __call__(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Evaluate the entries `rows` at each draw. `rng` reseeds any random outputs."""
        if rng is not None:
            shared = self.function.get_shared()
            generators = [variable for variable in shared if not hasattr(variable.type, "dtype")]
            reseed_rngs(generators, int(rng.integers(2**30)))
        selected = np.array([values[rows] for values in self._iterate_values(draws)])
        return selected.reshape(*self._get_sample_shape(draws), len(rows))
