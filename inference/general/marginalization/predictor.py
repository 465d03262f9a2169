"""Selection of a model's latent effects, and evaluation of the predictor that is linear in them."""

from math import prod
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayeszoo.inference.general.marginalization.sparsity import (
    build_layout,
    choose_ordering,
    colour_columns,
    detect_pattern,
)
from bayeszoo.inference.general.marginalization.structure import (
    build_summand_weights,
    decompose_log_density,
    remove_parameter_checks,
)
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.coordinates import Block
from bayeszoo.inference.general.space.density import Density
from bayeszoo.inference.pymc_compat.terms import infer_static_shape
from bayeszoo.inference.pymc_compat.vectorized import build_batch_function, estimate_array_sizes

# The predictor is linear, so any step is exact. One this large loses no digits to the offset.
FINITE_DIFFERENCE_STEP = 2.0**100
# Batch layouts on the axes (point, trial): 1 where an argument is broadcast.
PER_POINT = (None, 1)
PER_TRIAL = (1, None)
PER_POINT_AND_TRIAL = (None, None)


class LinearSystem(NamedTuple):
    """predictor = A · effects + offsets, at a batch of points. Site rows precede Gaussian rows.

    Attributes:
        values: Shape (point, entry). The non-zero entries of A.
        offsets: Shape (point, row).
        precisions: Shape (point, Gaussian row).
    """

    values: np.ndarray
    offsets: np.ndarray
    precisions: np.ndarray


class PredictorValues(NamedTuple):
    """The predictor (point, trial, row), and the precisions (point, Gaussian row)."""

    rows: np.ndarray
    precisions: np.ndarray


def select_effects(density: Density) -> list[Block]:
    """Greedily select the blocks to marginalize, largest first, while the density decomposes.

    The candidates are Gaussian variables and hierarchical arrays with normalized priors.
    """
    terms = dict(zip(density.sources, remove_parameter_checks(density.terms), strict=True))
    effects: list[Block] = []
    for block in sorted(density.space.blocks, key=lambda block: -block.size):
        prior = decompose_log_density([terms[block.rv]], [block.coordinate])
        if prior is None or block.log_mass != 0:
            continue
        is_gaussian = not prior.sites
        is_hierarchical_array = bool(block.parents and block.shape)
        if not (is_gaussian or is_hierarchical_array):
            continue
        coordinates = [effect.coordinate for effect in [*effects, block]]
        if decompose_log_density(list(terms.values()), coordinates) is not None:
            effects.append(block)
    return effects


def concatenate_flattened(arrays: list[np.ndarray], batch_shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast `arrays` to `batch_shape`, flatten their other axes, and concatenate along them."""
    if not arrays:
        return np.empty((*batch_shape, 0))
    flattened = [array.reshape(*array.shape[: len(batch_shape)], -1) for array in arrays]
    broadcast = [np.broadcast_to(array, (*batch_shape, array.shape[-1])) for array in flattened]
    return broadcast[0] if len(broadcast) == 1 else np.concatenate(broadcast, axis=-1)


def split_flattened(vectors: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Split the last axis of `vectors` into arrays of `shapes`. Inverts `concatenate_flattened`."""
    parts = np.split(vectors, np.cumsum([prod(shape) for shape in shapes], dtype=int), axis=-1)
    batch_shape = vectors.shape[:-1]
    return [part.reshape(batch_shape + shape) for part, shape in zip(parts, shapes, strict=False)]


def sum_broadcast_axes(log_densities: Variable, predictor: Variable) -> Variable:
    """Sum `log_densities` over the broadcast axes of `predictor`, to give one site for each row."""
    axes = [axis for axis, is_broadcast in enumerate(predictor.type.broadcastable) if is_broadcast]
    return pt.sum(log_densities, axis=axes, keepdims=True) if axes else log_densities


class LinearPredictor:
    """All the predictors of `density` that are linear in `effects`, stacked as rows.

    The `points` of every method contain the columns of `outer_blocks`: all but `effects`.
    """

    def __init__(self, density: Density, effects: list[Block]) -> None:
        terms = remove_parameter_checks(density.terms)
        effect_inputs = [block.coordinate for block in effects]
        self.effect_count = sum(block.size for block in effects)
        decomposition = decompose_log_density(terms, effect_inputs) if self.effect_count else None
        if decomposition is None:
            raise NotApplicableError("No variable enters the density through a linear predictor.")
        squares, sites = decomposition
        self.effects = effects
        blocks = sorted(density.space.blocks, key=lambda block: block.columns.start)
        self.outer_blocks = [block for block in blocks if block not in effects]
        outer_inputs = [block.coordinate for block in self.outer_blocks]
        outer_layouts = [PER_POINT] * len(outer_inputs)

        # The gradient uses the effects for their shapes only, which would batch the weights.
        zeros = {block.coordinate: pt.zeros(block.shape, "float64") for block in effects}
        weights = clone_replace(build_summand_weights(terms, [*sites, *squares]), zeros)
        site_weights = weights[: len(sites)]
        precisions = [-2 * weight for weight in weights[len(sites) :]]
        predictors = [*sites.values(), *squares.values()]
        self._predictor_count = len(predictors)
        self._predictor_function = build_batch_function(
            [*outer_inputs, *effect_inputs],
            [*predictors, *precisions],
            outer_layouts + [PER_TRIAL] * len(effects),
        )
        self.cost = sum(estimate_array_sizes(predictors))

        self._site_shapes = [infer_static_shape(predictor) or () for predictor in sites.values()]
        self.site_count = sum(map(prod, self._site_shapes))
        if sites:
            site_inputs = [predictor.type() for predictor in sites.values()]
            site_log_densities = [
                sum_broadcast_axes(weight * clone_replace(site, {predictor: site_input}), predictor)
                for (site, predictor), weight, site_input in zip(
                    sites.items(), site_weights, site_inputs, strict=True
                )
            ]
            self._site_function = build_batch_function(
                [*outer_inputs, *site_inputs],
                site_log_densities,
                outer_layouts + [PER_POINT_AND_TRIAL] * len(site_inputs),
            )

    def _split_outer_values(self, points: np.ndarray) -> list[np.ndarray]:
        """Return an array (point, 1, *block.shape) for each of `outer_blocks`."""
        return split_flattened(points[:, None], [block.shape for block in self.outer_blocks])

    def _evaluate_rows(self, points: np.ndarray, effects: np.ndarray) -> PredictorValues:
        """Evaluate at every pair of `points` (point, column) and `effects` (trial, effect)."""
        effect_values = split_flattened(effects[None], [block.shape for block in self.effects])
        results = self._predictor_function(*self._split_outer_values(points), *effect_values)
        predictors = results[: self._predictor_count]
        precisions = [precision[:, 0] for precision in results[self._predictor_count :]]
        return PredictorValues(
            concatenate_flattened(predictors, (len(points), len(effects))),
            concatenate_flattened(precisions, (len(points),)),
        )

    def _probe_rows(self, point: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """Return the predictor (trial, row) at one `point`, which may be far from the posterior."""
        try:
            return self._evaluate_rows(point[None], effects).rows[0]
        except Exception as error:  # this runs the user's Ops, which may raise any exception
            raise NotApplicableError(
                f"Evaluating the linear predictor raised {type(error).__name__} ({error})."
            ) from error

    def compute_sparsity(self, points: np.ndarray, rng: np.random.Generator) -> None:
        """Detect the entries of A that are non-zero at any of `points`, and order the effects.

        Raise `NotApplicableError` if A is too dense.
        """
        zero_effects = np.zeros(self.effect_count)

        def find_affected_rows(masks: np.ndarray) -> np.ndarray:
            # Random step sizes prevent the contributions of two effects from cancelling.
            steps = FINITE_DIFFERENCE_STEP * masks * rng.uniform(1, 2, self.effect_count)
            trials = np.vstack([zero_effects, steps])
            probes = (self._probe_rows(point, trials) for point in points)
            return np.any([abs(rows[1:] - rows[0]) > 0 for rows in probes], axis=0)

        row_count = self._probe_rows(points[0], zero_effects[None]).shape[-1]
        pattern = detect_pattern(find_affected_rows, row_count, self.effect_count)
        self.ordering = choose_ordering(pattern)
        order = self.ordering.order
        self.layout = build_layout(pattern[:, order], self.ordering.first_columns)

        # Trial 0 has no step and gives the offsets. Trial c + 1 steps every effect of colour c.
        colours = colour_columns(pattern)
        trial_colours = np.arange(-1, colours.max() + 1)
        self._trial_steps = FINITE_DIFFERENCE_STEP * (colours == trial_colours[:, None])
        row_lengths = np.diff(self.layout.indptr)
        self._entry_rows = np.repeat(np.arange(row_count), row_lengths)
        entry_trials = colours[order][self.layout.indices] + 1
        self._entry_indices = entry_trials * row_count + self._entry_rows
        self.values_per_point = row_count * len(trial_colours)
        cross_product_cost = (row_lengths**2).sum() / 2
        self.cost = self.cost * len(trial_colours) + cross_product_cost + self.ordering.cost

    def build_system(self, points: np.ndarray) -> LinearSystem:
        """Evaluate A at `points` by coloured finite differences. Requires `compute_sparsity()`."""
        rows, precisions = self._evaluate_rows(points, self._trial_steps)
        offsets = np.array(rows[:, 0])
        stepped = rows.reshape(len(points), -1).take(self._entry_indices, axis=1)
        values = (stepped - offsets.take(self._entry_rows, axis=1)) / FINITE_DIFFERENCE_STEP
        return LinearSystem(values, offsets, precisions)

    def evaluate_sites(self, points: np.ndarray, site_rows: np.ndarray) -> np.ndarray:
        """Return each site's log density at the predictor `site_rows` (point, trial, site)."""
        site_values = split_flattened(site_rows, self._site_shapes)
        log_densities = self._site_function(*self._split_outer_values(points), *site_values)
        return concatenate_flattened(log_densities, site_rows.shape[:2])
