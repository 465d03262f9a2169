"""The exact posterior of a conjugate Gaussian mixture, as a sum over all partitions of the rows."""

from collections.abc import Mapping
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayeszoo.inference.core.closed_form import REFERENCE_DRAWS, MonteCarloAccuracy
from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments, build_moment_expectations
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.families.mixture.components import ComponentDistribution
from bayeszoo.inference.families.mixture.exact.moments import (
    MOMENT_ORDERS,
    Functional,
    compute_functional_moments,
)
from bayeszoo.inference.families.mixture.exact.partitions import (
    compute_log_partition_sums,
    sample_partitions,
)
from bayeszoo.inference.families.mixture.problem import Mixture

MAX_ROWS = 15
"""The sum over partitions takes O(3^rows) time."""
CHECKED_PAIR_COUNT = 5


def _build_density_functional(components: ComponentDistribution, point: np.ndarray) -> Functional:
    """The mixture's density at `point`, given the posterior `components` of every subset."""
    log_moments = [
        components.compute_log_density_moment(point, int(order)) for order in MOMENT_ORDERS
    ]
    return Functional(1, np.exp(log_moments))


class ExactMixture(MonteCarloAccuracy):
    """The exact posterior of a mixture with at most `MAX_ROWS` rows.

    `cluster_count[k]` is the probability that the rows occupy k components, and
    `co_clustering[i, j]` is the probability that rows i and j have the same component.

    Only `accuracy` and `cdf` have no closed form. They are estimated from independent exact draws,
    and `bz.check` uses neither.
    """

    def __init__(self, model: Model, mixture: Mixture) -> None:
        n = model.n
        if n > MAX_ROWS:
            raise NoExactAnswerError(
                f"the sum over partitions takes at most {MAX_ROWS} rows, and there are {n:,}"
            )
        self.model = model
        self.mixture = mixture
        weight_prior = mixture.weight_prior
        max_clusters = min(n, weight_prior.component_count)

        self.subset_indicators = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
        self.statistics = self.subset_indicators @ mixture.statistics
        sizes = self.statistics[:, 0]
        log_marginals = mixture.prior.compute_log_marginal(self.statistics)
        self.log_scores = log_marginals + weight_prior.compute_log_cohesion(np.maximum(sizes, 1))
        self.log_sums = compute_log_partition_sums(self.log_scores, max_clusters)
        self.log_evidence = self._compute_subset_log_evidence(2**n - 1)

        log_factors = weight_prior.compute_log_count_factors(n, max_clusters)
        log_factors -= logsumexp(log_factors + self.log_sums[:, -1])
        self.cluster_count = np.exp(log_factors + self.log_sums[:, -1])

        # Reversing the order of the masks maps each subset to its complement.
        log_complement_sums = logsumexp(log_factors[1:, None] + self.log_sums[:-1, ::-1], axis=0)
        block_probabilities = np.exp(self.log_scores + log_complement_sums)
        self.co_clustering = np.minimum(
            self.subset_indicators.T * block_probabilities @ self.subset_indicators, 1
        )

        # The probability that a new row joins each subset. The empty subset is a new cluster.
        join_weights = block_probabilities * (sizes + weight_prior.component_concentration)
        new_cluster_weights = weight_prior.compute_new_cluster_weight(np.arange(max_clusters + 1))
        join_weights[0] = self.cluster_count @ new_cluster_weights
        self._join_probabilities = join_weights / (weight_prior.total_concentration + n)

    def _compute_moments(self, functionals: list[Functional]) -> list[Moments]:
        return compute_functional_moments(
            self.mixture.weight_prior,
            self.statistics[:, :1],
            self.log_scores,
            self.log_sums,
            self.cluster_count,
            functionals,
        )

    def _compute_subset_log_evidence(self, subset: int) -> float:
        """The log evidence of the rows in the bit mask `subset`, in the data's units."""
        size = subset.bit_count()
        max_clusters = len(self.log_sums) - 1
        log_factors = self.mixture.weight_prior.compute_log_count_factors(size, max_clusters)
        scaled_log_evidence = logsumexp(log_factors + self.log_sums[:, subset])
        return float(scaled_log_evidence - size * self.mixture.log_volume)

    def compute_log_evidence_path(self, row_counts: np.ndarray) -> np.ndarray:
        subsets = [2 ** int(count) - 1 for count in row_counts]
        return np.array([self._compute_subset_log_evidence(subset) for subset in subsets])

    def compute_log_loo(self, rows: np.ndarray) -> np.ndarray:
        subsets = [2**self.model.n - 1 - 2 ** int(row) for row in rows]
        log_evidences = [self._compute_subset_log_evidence(subset) for subset in subsets]
        return self.log_evidence - np.array(log_evidences)

    @cached_property
    def _components(self) -> ComponentDistribution:
        """The posterior of a component given each subset of the rows."""
        return self.mixture.prior.compute_posterior(self.statistics)

    def predict(self, X: Any = None) -> np.ndarray:
        """The posterior predictive density at each row of `X`, in the data's units."""
        densities = []
        for point in self.mixture.encode_rows(X):
            log_densities = self._components.compute_log_density_moment(point, 1)
            subset_densities = np.exp(log_densities - self.mixture.log_volume)
            densities.append(self._join_probabilities @ subset_densities)
        return np.array(densities)

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        max_clusters = len(self.log_sums) - 1
        block_counts = rng.choice(max_clusters + 1, count, p=self.cluster_count)
        uniforms = rng.random((count, max_clusters))
        blocks = sample_partitions(self.log_scores, self.log_sums, block_counts, uniforms)
        padding = self.mixture.weight_prior.component_count - max_clusters
        padded_blocks = np.pad(blocks, [(0, 0), (0, padding)])
        return self.mixture.sample_parameters(self.statistics[padded_blocks], rng).draws

    @cached_property
    def _reference_scalars(self) -> Draws:
        return self.mixture.compute_scalars(self.reference)

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The empirical cdf of exact draws at `points`, with a standard error of at most 0.004."""
        return {
            name: np.searchsorted(np.sort(self._reference_scalars[name]), values, "right")
            / REFERENCE_DRAWS
            for name, values in points.items()
        }

    @cached_property
    def moments(self) -> dict[str, Moments]:
        """The moments of every scalar but the expected cluster count, which is no `Functional`."""
        mixture = self.mixture
        functionals = {
            name: _build_density_functional(
                self._components.select_column(point.column), np.array([point.value])
            )
            for name, point in mixture.evaluation_points.items()
        }
        if mixture.weight_prior.component_count > 1:
            unit_moments = np.ones((len(MOMENT_ORDERS), len(self.log_scores)))
            functionals[mixture.co_clustering_name] = Functional(2, unit_moments)
        moments = self._compute_moments(list(functionals.values()))
        return dict(zip(functionals, moments, strict=True))

    @cached_property
    def expectations(self) -> list[Expectation]:
        """Means, sds and predictions, none of which depends on the components' labels."""
        return (
            build_moment_expectations(self.model.compute_scalars, self.moments)
            + self.build_predictive_expectations()
        )

    def build_predictive_expectations(self) -> list[Expectation]:
        return self._build_density_expectations() + self._build_cluster_expectations()

    def _build_density_expectations(self) -> list[Expectation]:
        """The predictive density at the first, middle and last rows."""
        mixture = self.mixture
        rows = sorted({0, mixture.n // 2, mixture.n - 1})
        functionals = [_build_density_functional(self._components, x) for x in mixture.points[rows]]
        return [
            Expectation(
                f"scaled density at index {row}",
                "prediction",
                partial(mixture.compute_scaled_density, row),
                moments.mean,
                moments.sd,
            )
            for row, moments in zip(rows, self._compute_moments(functionals), strict=True)
        ]

    def _build_cluster_expectations(self) -> list[Expectation]:
        """The mean cluster count, and the co-clustering probabilities of some pairs of rows.

        A draw's value is averaged over assignments, so each stated sd is an upper bound.
        """
        mixture = self.mixture
        counts = np.arange(len(self.cluster_count))
        if len(counts) <= 2:
            return []
        mean = float(counts @ self.cluster_count)
        sd = float((counts - mean) ** 2 @ self.cluster_count) ** 0.5
        expectations = [
            Expectation(
                "mean number of clusters",
                "prediction",
                itemgetter(mixture.cluster_count_name),
                mean,
                sd,
                self.model.compute_scalars,
            )
        ]
        pairs = np.column_stack(np.triu_indices(mixture.n, 1))
        pairs = pairs[np.argsort(self.co_clustering[*pairs.T])]
        indices = np.unique(np.linspace(0, len(pairs) - 1, CHECKED_PAIR_COUNT).astype(int))
        for pair in pairs[indices]:
            probability = float(self.co_clustering[*pair])
            expectation = Expectation(
                f"P(indices {pair[0]} and {pair[1]} share a cluster)",
                "prediction",
                partial(mixture.compute_co_clustering, pair),
                probability,
                (probability * (1 - probability)) ** 0.5,
            )
            expectations.append(expectation)
        return expectations
