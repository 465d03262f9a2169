"""The proposal: a mixture of heavy-tailed Gaussians, times a probability table for each integer."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy import linalg, special

from bayeszoo.inference.general.proposals.sinh_arcsinh import SinhArcsinhTransform

# To bound the importance weights, each Gaussian gives this weight to a Student-t with 2 degrees of
# freedom, and the same weight to a copy with a Cauchy along one random axis (ridges and funnels).
TAIL_WEIGHT = 0.04
# Scale of that Cauchy, in standard deviations.
CAUCHY_SCALE = 4.0
# Weight that is divided equally among the regions, in case their estimated masses are wrong.
UNIFORM_REGION_WEIGHT = 0.05
# A mode with a smaller fraction of the mass does not make the posterior count as multimodal.
MIN_MODE_MASS_FRACTION = 1e-3
# Replaces −inf where subtracting two infinities would give NaN.
MIN_LOG_VALUE = -1e300


def logsumexp_rows(log_values: np.ndarray) -> np.ndarray:
    """Log-sum-exp over axis 0. On small batches, SciPy's costs more than the density itself."""
    if len(log_values) == 1:
        return log_values[0]
    maximum = np.maximum(log_values.max(axis=0), MIN_LOG_VALUE)
    return maximum + np.log(np.exp(log_values - maximum).sum(axis=0))


def softmax_rows(log_values: np.ndarray) -> np.ndarray:
    """Softmax over axis 0. A column that is entirely −inf gives zeros."""
    return np.exp(log_values - np.maximum(logsumexp_rows(log_values), MIN_LOG_VALUE))


def sample_categorical(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a row index for each column of `log_weights`, by the Gumbel-max method."""
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)


def compute_log_cauchy_ratio(whitened: np.ndarray, axis_weights: np.ndarray) -> np.ndarray:
    """Log of the `axis_weights` average of Cauchy density / standard normal density.

    `whitened` has shape (point, axis), and the result has shape (point,).
    """
    half_squares = np.ascontiguousarray(whitened.T) ** 2 / 2
    maximum = half_squares.max(axis=0)
    ratios = np.exp(half_squares - maximum) / (CAUCHY_SCALE**2 + 2 * half_squares)
    return maximum + np.log(axis_weights @ ratios * (CAUCHY_SCALE * np.sqrt(2 / np.pi)))


@dataclass(frozen=True)
class IntegerTable:
    """Independent distributions: `probabilities[j, k]` is P(integer column j = `minima[j]` + k)."""

    minima: np.ndarray
    probabilities: np.ndarray

    def compute_log_probability(self, integers: np.ndarray) -> np.ndarray:
        """Log probability of each row of `integers`, which is −inf outside the table."""
        indices = integers - self.minima
        clipped = indices.clip(0, self.probabilities.shape[1] - 1)
        probabilities = self.probabilities[np.arange(len(self.minima)), clipped.astype(int)]
        return np.log(probabilities * (indices == clipped)).sum(axis=1)


EMPTY_INTEGER_TABLE = IntegerTable(np.empty(0), np.empty((0, 1)))


@dataclass(frozen=True)
class Component:
    """One mixture component: a Gaussian with defensive tails, times `integer_table`.

    Attributes:
        factor: A square root of the covariance, which is `factor @ factor.T`.
        transform: If set, the Gaussian and `compute_log_density` apply to transformed points.
        axis_weights: Probability that each axis has the Cauchy tail. None means uniform.
    """

    weight: float
    mean: np.ndarray
    factor: np.ndarray
    integer_table: IntegerTable = EMPTY_INTEGER_TABLE
    transform: SinhArcsinhTransform | None = None
    axis_weights: np.ndarray | None = None

    @cached_property
    def cauchy_axis_probabilities(self) -> np.ndarray:
        if self.axis_weights is None:
            return np.ones(len(self.mean)) / len(self.mean)
        return self.axis_weights

    @cached_property
    def whitening_matrix(self) -> np.ndarray:
        """The matrix W for which `(x - mean) @ W` is standard normal."""
        return linalg.inv(self.factor, check_finite=False).T if self.mean.size else self.factor

    @cached_property
    def log_normalizer(self) -> float:
        """Log normalizing constant of the Gaussian."""
        return np.linalg.slogdet(self.factor).logabsdet + len(self.mean) / 2 * np.log(2 * np.pi)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Log density at `points` (point, column), without `weight` or the transform's Jacobian."""
        dimension = len(self.mean)
        whitened = (points[:, :dimension] - self.mean) @ self.whitening_matrix
        squared_norms = np.einsum("ij,ij->i", whitened, whitened)
        t_exponent = 1 + dimension / 2
        log_student_t = special.gammaln(t_exponent) - t_exponent * np.log1p(squared_norms / 2)
        if dimension:
            log_ratio = compute_log_cauchy_ratio(whitened, self.cauchy_axis_probabilities)
            log_tails = np.logaddexp(log_student_t, log_ratio - squared_norms / 2)
        else:
            log_tails = log_student_t + np.log(2)
        log_density = np.logaddexp(
            np.log1p(-2 * TAIL_WEIGHT) - squared_norms / 2, np.log(TAIL_WEIGHT) + log_tails
        )
        if self.integer_table.minima.size:
            log_density += self.integer_table.compute_log_probability(points[:, dimension:])
        return log_density - self.log_normalizer

    def transform_uniforms(self, selectors: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Map `uniforms` (point, column) to draws from this component, by inverse CDFs.

        The uniform `selectors` (point,) choose the Student-t, the Cauchy axis or the Gaussian.
        """
        dimension = len(self.mean)
        is_student_t = selectors < TAIL_WEIGHT
        radial_scales = np.ones(len(selectors))
        radial_scales[is_student_t] = (-np.log1p(-selectors[is_student_t] / TAIL_WEIGHT)) ** -0.5
        whitened = special.ndtri(uniforms[:, :dimension]) * radial_scales[:, None]
        if dimension:
            rows = np.flatnonzero(~is_student_t & (selectors < 2 * TAIL_WEIGHT))
            axis_boundaries = self.cauchy_axis_probabilities.cumsum()[:-1]
            axes = np.searchsorted(axis_boundaries, selectors[rows] / TAIL_WEIGHT - 1)
            whitened[rows, axes] = CAUCHY_SCALE * np.tan(np.pi * (uniforms[rows, axes] - 0.5))

        points = np.empty(uniforms.shape)
        points[:, :dimension] = self.mean + whitened @ self.factor.T
        if self.transform:
            points[:, :dimension] = self.transform.backward(points[:, :dimension])
        for index, cdf in enumerate(self.integer_table.probabilities.cumsum(axis=1)):
            offsets = np.searchsorted(cdf, uniforms[:, dimension + index] * cdf[-1])
            points[:, dimension + index] = self.integer_table.minima[index] + offsets
        return points


def evaluate_components(components: list[Component], points: np.ndarray) -> np.ndarray:
    """Return log(weight · density) of `components` at `points`, with shape (component, point)."""
    log_densities = []
    for transform, group in groupby(components, key=lambda component: component.transform):
        transformed, log_jacobian = transform.forward(points) if transform else (points, 0.0)
        log_densities += [
            np.log(component.weight) + component.compute_log_density(transformed) + log_jacobian
            for component in group
        ]
    return np.array(log_densities)


@dataclass
class Region:
    """The neighbourhood of one mode: a fitted mixture, its approximate log mass, and draws.

    If `follows_ridge`, the components come from the curvature along a ridge, and are not refitted.
    """

    components: list[Component]
    log_mass: float
    draws: np.ndarray = field(repr=False)
    follows_ridge: bool = False

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Normalized log density of the mixture at `points` (point, column)."""
        return logsumexp_rows(evaluate_components(self.components, points))

    @property
    def main_component(self) -> Component:
        """The component with the largest weight."""
        return max(self.components, key=lambda component: component.weight)


def compute_mass_fractions(regions: list[Region]) -> np.ndarray:
    """Return the fraction of the total mass in each of `regions`."""
    return special.softmax([region.log_mass for region in regions])


def compute_total_log_mass(regions: list[Region]) -> np.ndarray:
    """Return the log of the summed masses of `regions`."""
    return logsumexp_rows(np.array([region.log_mass for region in regions]))


class Proposal:
    """The mixture of all the components of `regions`. See `Component` for `axis_weights`."""

    def __init__(self, regions: list[Region], axis_weights: np.ndarray | None = None) -> None:
        mass_weights = (1 - UNIFORM_REGION_WEIGHT) * compute_mass_fractions(regions)
        region_weights = mass_weights + UNIFORM_REGION_WEIGHT / len(regions)
        self.components = [
            replace(component, weight=region_weight * component.weight, axis_weights=axis_weights)
            for region_weight, region in zip(region_weights, regions, strict=True)
            for component in region.components
        ]
        self.component_weights = np.array([component.weight for component in self.components])
        component_counts = [len(region.components) for region in regions]
        self.first_component_indices = np.cumsum([0, *component_counts[:-1]])
        self.dimension = regions[0].draws.shape[1]

    def evaluate_components(self, points: np.ndarray) -> np.ndarray:
        """Return log(weight · density) at `points`, with shape (component, point)."""
        return evaluate_components(self.components, points)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Log density of the mixture at `points` (point, column)."""
        return logsumexp_rows(self.evaluate_components(points))

    def compute_responsibilities(self, component_log_densities: np.ndarray) -> np.ndarray:
        """Return P(region | point), of shape (region, point), from `evaluate_components`."""
        return np.add.reduceat(softmax_rows(component_log_densities), self.first_component_indices)

    def transform_uniforms(self, uniforms: np.ndarray) -> np.ndarray:
        """Map `uniforms` (point, 1 + dimension) to draws. Column 0 selects the component."""
        boundaries = np.concatenate([[0], self.component_weights.cumsum()[:-1]])
        labels = np.searchsorted(boundaries, uniforms[:, 0], side="right") - 1
        selectors = (uniforms[:, 0] - boundaries[labels]) / self.component_weights[labels]
        points = np.empty((len(uniforms), self.dimension))
        for label in np.unique(labels):
            rows = labels == label
            component = self.components[label]
            points[rows] = component.transform_uniforms(selectors[rows], uniforms[rows, 1:])
        return points

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` independent draws, with shape (count, dimension)."""
        return self.transform_uniforms(rng.random((count, self.dimension + 1)))
