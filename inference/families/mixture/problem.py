"""A conjugate Gaussian mixture with its data, and the label-invariant functions of a draw."""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.columns import ColumnTypes
from bayeszoo.inference.data.points import Points
from bayeszoo.inference.families.mixture.components import ComponentDistribution, compute_statistics
from bayeszoo.inference.families.mixture.density import (
    compute_column_density,
    compute_log_density,
    reduce_responsibilities,
)
from bayeszoo.inference.families.mixture.weight_priors import WeightPrior
from bayeszoo.inference.numerics.batches import subsample_rows

MAX_COUNTED_ROWS = 100
"""Rows among which the expected number of clusters is computed, which bounds its cost."""
MAX_CHECKED_FEATURES = 3
"""Features whose marginal densities are among the checked scalars."""
MAX_SCALED_VALUE = 1e100
"""Beyond this magnitude every density has underflowed, and squares would overflow."""


class ParameterDraws(NamedTuple):
    """Draws of the parameters, and whether each had a cluster beyond the truncation."""

    draws: Draws
    exceeds_truncation: np.ndarray


class EvaluationPoint(NamedTuple):
    """An encoded column, and a scaled value at which its marginal density is evaluated."""

    column: int
    value: float


class Mixture:
    """The data and the priors of a mixture.

    `points` are the rows as `columns` encodes them, and `column_order` gives the index in the data
    of each encoded column. `log_volume` is the log Jacobian of the scaling, for one row.
    """

    co_clustering_name = "P(two new rows share a cluster)"

    def __init__(
        self,
        data: Points,
        columns: ColumnTypes,
        prior: ComponentDistribution,
        weight_prior: WeightPrior,
    ) -> None:
        self.data = data
        self.columns = columns
        self.prior = prior
        self.weight_prior = weight_prior
        self.n = len(data.raw)
        self.rounding = np.array(columns.rounding, float)
        self.column_order = columns.continuous + columns.binary
        self.log_volume = float(np.log(data.scale[columns.continuous]).sum())
        self.points = columns.encode_rows(data, data.points)
        self.statistics = compute_statistics(self.points, self.rounding)

    def sample_parameters(self, statistics: np.ndarray, rng: np.random.Generator) -> ParameterDraws:
        """Draw the weights and the components conditionally on each partition.

        `statistics` has shape (draws, components, statistics), with zeros for empty clusters.
        """
        weight_draws = self.weight_prior.sample_weights(statistics[..., 0], rng)
        padded = np.pad(statistics, [(0, 0), (0, 1), (0, 0)])
        indices = weight_draws.cluster_indices.clip(max=self.weight_prior.component_count)
        by_component = np.take_along_axis(padded, indices[..., None], axis=1)
        components = self.prior.compute_posterior(by_component).sample_parameters(rng)
        draws = {"weights": weight_draws.weights} | components
        return ParameterDraws(draws, weight_draws.exceeds_truncation)

    def encode_rows(self, X: Any) -> np.ndarray:
        """Scale and encode the new rows `X` in the same way as `points`."""
        scaled = self.data.scale_features(X).clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE)
        return self.columns.encode_rows(self.data, scaled)

    @property
    def cluster_count_name(self) -> str:
        """The name of the scalar that is the expected number of occupied components."""
        if self.n > MAX_COUNTED_ROWS:
            return f"expected clusters in {MAX_COUNTED_ROWS} rows"
        return "expected clusters"

    @property
    def evaluation_points(self) -> dict[str, EvaluationPoint]:
        """The points of the checked marginal densities, by scalar name.

        They do not depend on the observations, so they are the same for simulated data sets.
        """
        points = {}
        for column, feature_index in enumerate(self.column_order[:MAX_CHECKED_FEATURES]):
            name = self.data.features[feature_index]
            if levels := self.columns.levels[feature_index]:
                points[f"P({name} = {levels[1]:g})"] = EvaluationPoint(column, 1.0)
            else:
                for value in (-1.0, 0, 1):
                    points[f"density of scaled {name} at {value:g}"] = EvaluationPoint(
                        column, value
                    )
        return points

    def compute_scalars(self, draws: Draws) -> dict[str, np.ndarray]:
        """The label-invariant quantities that are checked and plotted, by name."""
        names = []
        if self.weight_prior.component_count > 1:
            if self.n > 1:
                names.append(self.cluster_count_name)
            names.append(self.co_clustering_name)
        return {
            name: self.compute_scalar(name, draws) for name in [*names, *self.evaluation_points]
        }

    def compute_scalar(self, name: str, draws: Draws) -> np.ndarray:
        """The value of the scalar `name` under each draw."""
        if name == self.co_clustering_name:
            return np.asarray((draws["weights"] ** 2).sum(axis=-1))
        if name == self.cluster_count_name:
            statistics = self.statistics[subsample_rows(self.n, MAX_COUNTED_ROWS)]
            return reduce_responsibilities(_compute_expected_cluster_count, draws, statistics)
        point = self.evaluation_points[name]
        return compute_column_density(draws, point.column, np.array([point.value], float))[..., 0]

    def compute_scaled_density(self, row: int, draws: Draws) -> np.ndarray:
        """The density at `row` under each draw, in scaled units and without rounding variance."""
        statistics = compute_statistics(self.points[[row]], 0 * self.rounding)
        return np.exp(compute_log_density(draws, statistics))[..., 0]

    def compute_co_clustering(self, pair: np.ndarray, draws: Draws) -> np.ndarray:
        """The probability, given each draw, that the two rows in `pair` have the same component."""
        return reduce_responsibilities(
            lambda batch: batch.prod(axis=1).sum(axis=1), draws, self.statistics[pair]
        )


def _compute_expected_cluster_count(responsibilities: np.ndarray) -> np.ndarray:
    """Sum P(component is occupied) over `responsibilities`, shape (draws, points, components)."""
    return (1 - (1 - responsibilities).prod(axis=1)).sum(axis=1)
