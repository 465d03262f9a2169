"""The conjugate prior of one component, and its posterior given a cluster of points.

A point has its continuous columns first, which are jointly Gaussian, and then its binary columns,
which are independent Bernoulli variables with uniform priors.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from bayeszoo.inference.core.draws import Draws


def compute_statistics(points: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The sufficient statistics of each point: (1, x, the lower triangle of xxᵀ, binary values).

    `rounding` is the rounding variance of each continuous column. With it, a row's log likelihood
    is averaged over its rounding interval, so that tied values do not form a degenerate cluster.
    """
    continuous, binary = np.split(points, [len(rounding)], axis=-1)
    rows, columns = get_lower_indices(len(rounding))
    products = continuous[..., rows] * continuous[..., columns] + np.diag(rounding)[rows, columns]
    return np.concatenate([np.ones_like(points[..., :1]), continuous, products, binary], axis=-1)


@cache
def get_lower_indices(dimension: int) -> tuple[np.ndarray, ...]:
    """The row and column indices of the lower triangle of a `dimension` × `dimension` matrix."""
    return np.tril_indices(dimension)


@cache
def get_statistic_indices(dimension: int) -> np.ndarray:
    """For each entry of the matrix (1, x)(1, x)ᵀ, its index in the sufficient statistics."""
    indices = np.zeros((dimension + 1, dimension + 1), int)
    rows, columns = get_lower_indices(dimension)
    indices[:, 0] = range(dimension + 1)
    indices[rows + 1, columns + 1] = dimension + 1 + np.arange(len(rows))
    return np.maximum(indices, indices.T)


def get_diagonals(matrices: np.ndarray) -> np.ndarray:
    """The diagonal of each matrix in an array of shape (..., n, n)."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


@dataclass(frozen=True, eq=False)
class ComponentDistribution:
    """A normal-inverse-Wishart distribution, times a Beta distribution for each binary column.

        covariance ~ InverseWishart(degrees_of_freedom, scale)
        mean ~ Normal(centre, covariance / shrinkage)
        P(binary column = 1) ~ Beta(one_counts, zero_counts)

    Unless `correlated`, each continuous column has the univariate distribution independently.
    Leading axes, if any, index clusters.
    """

    centre: np.ndarray
    scale: np.ndarray
    degrees_of_freedom: np.ndarray
    shrinkage: np.ndarray
    one_counts: np.ndarray
    zero_counts: np.ndarray
    correlated: bool

    @property
    def dimension(self) -> int:
        """The number of continuous columns."""
        return self.centre.shape[-1]

    @property
    def sparsity_pattern(self) -> np.ndarray:
        """A mask of the covariance entries that may be nonzero."""
        return np.eye(self.dimension, dtype=bool) | self.correlated

    @property
    def bartlett_offsets(self) -> np.ndarray:
        """What Bartlett's decomposition subtracts from each column's degrees of freedom."""
        return np.arange(self.dimension)[::-1] * self.correlated

    @cached_property
    def statistics(self) -> np.ndarray:
        """The prior sufficient statistics of the continuous columns. Requires no leading axes."""
        # The dummy binary value supplies the constant statistic when `dimension` is 0.
        at_centre = compute_statistics(np.append(self.centre, 0), 0 * self.centre)[:-1]
        statistics = self.shrinkage * at_centre
        statistics[1 + self.dimension :] += self.scale[get_lower_indices(self.dimension)]
        return statistics

    @cached_property
    def cholesky_factor(self) -> np.ndarray:
        return np.linalg.cholesky(self.scale)

    @cached_property
    def whitening_matrix(self) -> np.ndarray:
        return np.linalg.inv(self.cholesky_factor)

    @cached_property
    def log_determinant(self) -> np.ndarray:
        return 2 * np.log(get_diagonals(self.cholesky_factor)).sum(axis=-1)

    def compute_posterior(self, statistics: np.ndarray) -> ComponentDistribution:
        """The conjugate update of this prior by the summed `statistics` of each cluster."""
        continuous, one_counts = np.split(statistics, [len(self.statistics)], axis=-1)
        sizes = statistics[..., 0]
        moments = (continuous + self.statistics)[..., get_statistic_indices(self.dimension)]
        centre = moments[..., 1:, 0] / moments[..., :1, 0]
        scatter = moments[..., 1:, 1:] - centre[..., None] * moments[..., :1, 1:]
        return ComponentDistribution(
            centre=centre,
            scale=scatter * self.sparsity_pattern,
            degrees_of_freedom=self.degrees_of_freedom + sizes,
            shrinkage=self.shrinkage + sizes,
            one_counts=self.one_counts + one_counts,
            zero_counts=self.zero_counts + sizes[..., None] - one_counts,
            correlated=self.correlated,
        )

    def select_column(self, column: int) -> ComponentDistribution:
        """The marginal distribution of the parameters of `column`."""
        continuous_mask = np.arange(self.dimension) == column
        binary_mask = np.arange(self.one_counts.shape[-1]) == column - self.dimension
        return replace(
            self,
            centre=self.centre[..., continuous_mask],
            scale=self.scale[..., continuous_mask, :][..., continuous_mask],
            degrees_of_freedom=self.degrees_of_freedom - self.bartlett_offsets.max(initial=0),
            one_counts=self.one_counts[..., binary_mask],
            zero_counts=self.zero_counts[..., binary_mask],
        )

    def compute_log_normalizer(self, row_count: np.ndarray | int) -> np.ndarray:
        """The terms of the Gaussian log marginal likelihood that depend only on `row_count`."""
        prior_shapes = (self.degrees_of_freedom[..., None] - self.bartlett_offsets) / 2
        posterior_shapes = prior_shapes + np.asarray(row_count)[..., None] / 2
        log_gamma_ratio = (gammaln(posterior_shapes) - gammaln(prior_shapes)).sum(axis=-1)
        log_volume = np.log1p(row_count / self.shrinkage) + row_count * np.log(np.pi)
        scale_term = self.degrees_of_freedom * self.log_determinant
        return log_gamma_ratio + (scale_term - self.dimension * log_volume) / 2

    def compute_log_marginal(self, statistics: np.ndarray) -> np.ndarray:
        """The log marginal likelihood of each cluster, from its summed `statistics`."""
        posterior = self.compute_posterior(statistics)
        binary_term = self._compute_log_beta_ratio(posterior.one_counts, posterior.zero_counts)
        scale_term = posterior.degrees_of_freedom * posterior.log_determinant / 2
        return self.compute_log_normalizer(statistics[..., 0]) - scale_term + binary_term

    def compute_log_density_moment(self, point: np.ndarray, order: int) -> np.ndarray:
        """Log E[density(`point`)^`order`], over the component's parameters."""
        continuous, binary = np.split(point, [self.dimension])
        residuals = np.einsum("...ij,...j->...i", self.whitening_matrix, continuous - self.centre)
        squared_distances = residuals**2
        if self.correlated:
            squared_distances = squared_distances.sum(axis=-1, keepdims=True)
        weight = order * self.shrinkage / (self.shrinkage + order)
        log_determinant_ratio = np.log1p(weight[..., None] * squared_distances).sum(axis=-1)
        log_determinant = self.log_determinant + log_determinant_ratio
        scale_term = (self.degrees_of_freedom + order) * log_determinant / 2
        binary_term = self._compute_log_beta_ratio(
            self.one_counts + order * binary, self.zero_counts + order * (1 - binary)
        )
        return self.compute_log_normalizer(order) - scale_term + binary_term

    def _compute_log_beta_ratio(
        self, one_counts: np.ndarray, zero_counts: np.ndarray
    ) -> np.ndarray:
        """The log marginal likelihood of the binary columns, from the updated pseudo-counts."""
        log_ratios = betaln(one_counts, zero_counts) - betaln(self.one_counts, self.zero_counts)
        return log_ratios.sum(axis=-1)

    def sample_precision_factors(self, rng: np.random.Generator) -> np.ndarray:
        """Lower triangular W such that WᵀW is a draw of the precision (Bartlett decomposition)."""
        factor = np.zeros(self.scale.shape)
        below_diagonal = np.tril(self.sparsity_pattern, -1)
        shape = (*self.degrees_of_freedom.shape, below_diagonal.sum())
        factor[..., below_diagonal] = rng.standard_normal(shape)
        indices = np.arange(self.dimension)
        chi_squares = rng.chisquare(self.degrees_of_freedom[..., None] - self.bartlett_offsets)
        factor[..., indices, indices] = chi_squares**0.5
        return factor @ self.whitening_matrix

    def sample_parameters(self, rng: np.random.Generator) -> Draws:
        """One draw of the component's variables for each cluster."""
        draws = {}
        if self.one_counts.shape[-1]:
            draws["chance"] = rng.beta(self.one_counts, self.zero_counts)
        if self.dimension:
            precision_factor = self.sample_precision_factors(rng)
            covariance_factor = np.linalg.inv(precision_factor)
            noise = rng.standard_normal(self.centre.shape) / np.sqrt(self.shrinkage[..., None])
            draws["mean"] = self.centre + np.einsum("...ij,...j->...i", covariance_factor, noise)
            draws["variance"] = np.sum(covariance_factor**2, axis=-1)
            if self.correlated:
                draws["precision"] = precision_factor.mT @ precision_factor
        return draws


def build_component_prior(
    centre: Any,
    covariance: Any,
    strength: float,
    shrinkage: float,
    binary_count: int,
    correlated: bool,
) -> ComponentDistribution:
    """The prior of a component with `binary_count` binary columns.

    The variance of column j is InverseGamma(strength / 2, strength · covariance[j, j] / 2).
    """
    dimension = len(centre)
    correlated = correlated and dimension > 1
    sparsity_pattern = np.eye(dimension, dtype=bool) | correlated
    return ComponentDistribution(
        centre=np.array(centre, float),
        scale=strength * np.reshape(covariance, sparsity_pattern.shape) * sparsity_pattern,
        degrees_of_freedom=np.array(strength + (dimension - 1 if correlated else 0), float),
        shrinkage=np.array(float(shrinkage)),
        one_counts=np.ones(binary_count),
        zero_counts=np.ones(binary_count),
        correlated=correlated,
    )
