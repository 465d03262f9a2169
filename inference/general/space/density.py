"""The terms and gradient of a model's log density, and targets that select a subset of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, ancestors, clone_replace

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.space.coordinates import Block, Space, Values
from bayeszoo.inference.general.space.laplace import LaplaceWhitening
from bayeszoo.inference.general.space.rows import (
    MAX_LOG_DENSITY,
    DensityEvaluation,
    PythonRowEvaluator,
    RowEvaluator,
)
from bayeszoo.inference.pymc_compat import private_api
from bayeszoo.inference.pymc_compat.graphs import is_random
from bayeszoo.inference.pymc_compat.tails import stabilize_logarithms
from bayeszoo.inference.pymc_compat.terms import NoDensityError, build_log_densities
from bayeszoo.inference.pymc_compat.vectorized import (
    build_batch_function,
    estimate_array_sizes,
    evaluate_in_chunks,
)
from bayeszoo.inference.utils.deadline import check_deadline, iterate_timed_slices

# In nats. Differences of larger log-gamma values are rounding noise, which creates spurious modes.
MAX_LOG_GAMMA = 1e14


def build_log_terms(space: Space) -> dict[Variable, Variable]:
    """Return a scalar log density term for each random variable and potential of `space`.

    The term of a free variable includes the log Jacobian of its coordinates.
    """
    model = space.model
    sources = [*(block.rv for block in space.blocks), *model.observed_RVs, *model.potentials]
    try:
        elementwise = build_log_densities(space.bindings)
    except NoDensityError as error:
        raise EvidenceError(str(error)) from error
    potentials = stabilize_logarithms(space.bind_variables(model.potentials))
    elementwise |= zip(model.potentials, potentials, strict=True)
    terms = {source: elementwise[source].astype("float64").sum() for source in sources}
    for block in space.blocks:
        terms[block.rv] += block.log_jacobian
    return dict(zip(terms, mask_large_log_gammas(list(terms.values())), strict=True))


def mask_large_log_gammas(terms: list[Variable]) -> list[Variable]:
    """Copy `terms` with NaN replacing each log-gamma value above `MAX_LOG_GAMMA`."""
    replacements = {
        variable: pt.where(variable > MAX_LOG_GAMMA, np.nan, variable)
        for variable in ancestors(terms)
        if variable.owner and variable.owner.op == pt.gammaln
    }
    return clone_replace(terms, replacements)


class Density:
    """The terms of a model's log density on `space`, compiled lazily with their gradient.

    Attributes:
        sources: The random variable or potential of each term.
        terms: The terms as graphs of the blocks' coordinates.
        inputs: The flat point and its non-centring parameters, both of shape (space.size,).
        graphs: The terms as graphs of `inputs`.
        cost: The number of array entries computed in one evaluation.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        terms = build_log_terms(space)
        self.sources = list(terms)
        for source, term in terms.items():
            if is_random(term):
                raise EvidenceError(
                    f"The log density of '{source.name}' has a random input that is no variable of "
                    "the model. Name it in the model or, for a Minibatch, use the full data."
                )
        self.terms = private_api.rewrite_pregrad(space.substitute_coordinates(list(terms.values())))
        self.inputs = [pt.tensor(shape=(space.size,)), pt.tensor(shape=(space.size,))]
        self.graphs = space.flatten_inputs(self.terms, *self.inputs)
        self.cost = sum(estimate_array_sizes(self.terms))

    @cached_property
    def row_evaluator(self) -> RowEvaluator:
        """The compiled function of the terms and the gradient of their weighted sum."""
        check_deadline("compiling the model")
        point, noncentring = self.inputs
        terms = pt.stack(self.graphs)
        weights = pt.tensor(shape=(len(self.graphs),))
        try:
            gradient = pt.grad((terms * weights).sum(), point, disconnected_inputs="ignore")
            gradient = gradient.astype("float64")
        except NullTypeGradError, NotImplementedError:
            # With a zero gradient the chains are random walks, which are slower but still valid.
            gradient = pt.zeros_like(point)
        function = private_api.compile_to_numba(
            [point, noncentring, weights], pt.concatenate([terms, gradient])
        )
        if private_api.calls_python(function):
            return PythonRowEvaluator(function)
        return RowEvaluator(function)

    def __call__(
        self, points: np.ndarray, noncentring: np.ndarray, weights: np.ndarray
    ) -> DensityEvaluation:
        """Evaluate `points` (n, space.size), summing the terms whose `weights` are 1 and not 0."""
        point_count = len(points)
        points = np.ascontiguousarray(points)
        terms = np.full((point_count, len(weights)), np.nan)
        log_density = np.full(point_count, -np.inf)
        gradient = np.zeros((point_count, self.space.continuous_dimension))
        for rows in iterate_timed_slices(point_count):
            self.row_evaluator.evaluate_rows(
                points[rows], noncentring, weights, terms[rows], log_density[rows], gradient[rows]
            )
        return DensityEvaluation(log_density, gradient, terms)

    def select_terms(self, sources: list[Variable]) -> np.ndarray:
        """Return term weights that are 1 for `sources` and 0 for all other terms."""
        return np.array([source in sources for source in self.sources], dtype=float)


class ArrayDensity(Density):
    """A `Density` on a centred space, evaluated by NumPy without compilation or gradient."""

    @cached_property
    def _evaluate_terms(self) -> Callable[[np.ndarray], np.ndarray]:
        point, _noncentring = self.inputs
        function = build_batch_function([point], self.graphs)
        return lambda points: np.column_stack(np.broadcast_arrays(*function(points)))

    @cached_property
    def _max_array_size(self) -> int:
        return max(estimate_array_sizes(self.terms))

    def __call__(
        self, points: np.ndarray, noncentring: np.ndarray, weights: np.ndarray
    ) -> DensityEvaluation:
        """Like `Density.__call__`, but `noncentring` is ignored and the gradient is zero."""
        terms = evaluate_in_chunks(self._evaluate_terms, points, len(weights), self._max_array_size)
        totals = np.where(terms < MAX_LOG_DENSITY, terms, np.nan)[:, weights != 0].sum(axis=1)
        log_density = np.where(totals < np.inf, totals, -np.inf)
        return DensityEvaluation(log_density, np.zeros(points.shape), terms)


@dataclass(frozen=True)
class Target:
    """An unnormalized density over a subset of a model's blocks. Points have shape (n, size).

    Attributes:
        density: The model's log density terms.
        weights: 1 for each term that is included, and 0 for the others.
        blocks: The blocks that vary.
        noncentring: The non-centring parameter of each column of the full space.
        base_point: A point of the full space, which fixes the other blocks.
        laplace: An optional whitening of the latent columns.
    """

    density: Density
    weights: np.ndarray
    blocks: list[Block]
    noncentring: np.ndarray
    base_point: np.ndarray
    laplace: LaplaceWhitening | None = None

    @cached_property
    def columns(self) -> np.ndarray:
        """The sorted indices of the target's columns in the full space."""
        indices = np.arange(self.density.space.size)
        block_indices = [indices[block.columns] for block in self.blocks]
        return np.sort(np.concatenate([np.empty(0, dtype=int), *block_indices]))

    @cached_property
    def size(self) -> int:
        return len(self.columns)

    @cached_property
    def continuous_dimension(self) -> int:
        """The number of continuous columns, which precede the integer columns."""
        return int((self.columns < self.density.space.continuous_dimension).sum())

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lower and upper bounds of the integer columns, as two rows."""
        return self.density.space.bounds[:, self.columns[self.continuous_dimension :]]

    @cached_property
    def whitened_mask(self) -> np.ndarray:
        """Whether `laplace` whitens each column."""
        return np.isin(self.columns, self.laplace.problem.latents if self.laplace else [])

    @cached_property
    def axis_weights(self) -> np.ndarray:
        """Probabilities of the continuous columns: half uniform by block, half by column.

        A scalar parameter therefore keeps a substantial weight beside a large block of effects.
        """
        blocks = map(self.density.space.get_block, self.columns[: self.continuous_dimension])
        weights = np.array([1 / block.size for block in blocks])
        return (weights / weights.sum() + 1 / max(self.continuous_dimension, 1)) / 2

    @property
    def is_full(self) -> bool:
        """Whether the target covers every column of the model."""
        return self.size == len(self.base_point)

    def get_column_name(self, column: int) -> str:
        """Return the name of the variable that contains the target's `column`."""
        return self.density.space.get_block(self.columns[column]).name

    def format_block_names(self) -> str:
        return ", ".join(f"'{block.name}'" for block in self.blocks)

    def embed_points(self, points: np.ndarray) -> np.ndarray:
        """Return `points` in the full space, with the other columns from `base_point`."""
        if self.is_full:
            return points
        full_points = np.tile(self.base_point, (len(points), 1))
        full_points[:, self.columns] = points
        return full_points

    def evaluate_points(self, points: np.ndarray, differentiate: bool = True) -> DensityEvaluation:
        """Evaluate the log density and terms at `points`, and the gradient if `differentiate`."""
        dimension = self.continuous_dimension
        integers = points[:, dimension:]
        if integers.size:
            # An integer outside its support could index outside an array.
            clipped_integers = integers.clip(*self.bounds)
            points = np.hstack([points[:, :dimension], clipped_integers])
        full_points = self.embed_points(points)
        if self.laplace:
            log_density, gradient, terms, _ = self.laplace.evaluate_points(
                full_points, differentiate
            )
        else:
            log_density, gradient, terms = self.density(full_points, self.noncentring, self.weights)
        if integers.size:
            log_density[(clipped_integers != integers).any(axis=1)] = -np.inf
        if not self.is_full:
            gradient = gradient[:, self.columns[:dimension]]
        return DensityEvaluation(log_density, gradient, terms)

    def evaluate_log_density(self, points: np.ndarray) -> np.ndarray:
        return self.evaluate_points(points, differentiate=False).log_density

    def unwhiten_points(self, points: np.ndarray) -> np.ndarray:
        """Return `points` in the full space, with the Laplace whitening inverted."""
        full_points = self.embed_points(points)
        if self.laplace:
            return self.laplace.evaluate_points(full_points, differentiate=False).unwhitened_points
        return full_points

    def decode_points(self, points: np.ndarray) -> Values:
        """Convert `points` to the constrained values of all free variables."""
        return self.density.space.decode_points(self.unwhiten_points(points), self.noncentring)

    def encode_values(self, values: Values) -> np.ndarray:
        """Convert the constrained `values` of all free variables to points of the target."""
        full_points = self.density.space.encode_values(values, self.noncentring)
        if self.laplace:
            full_points = self.laplace.whiten_points(full_points)
        return full_points[:, self.columns]

    def replace_noncentring(self, noncentring: np.ndarray) -> Target:
        return replace(self, noncentring=noncentring)
