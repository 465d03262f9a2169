"""Estimators of proposal components from weighted draws: moments, scores and EM."""

from dataclasses import replace

import numpy as np
from scipy import signal

from bayeszoo.inference.general.proposals.proposal import (
    EMPTY_INTEGER_TABLE,
    Component,
    IntegerTable,
    evaluate_components,
    softmax_rows,
)
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.density import Target

# Values of one integer column. Every component stores a table of this width, so it bounds memory.
MAX_TABLE_WIDTH = 100_000
# A support of at most this many integers is tabulated in full.
MAX_FULL_SUPPORT_WIDTH = 256
# With more distinct values than this, a column is taken to be ordinal and its tails are smoothed.
MAX_CATEGORICAL_VALUES = 4
# With more distinct values than this, the counts are too sparse, and all of them are smoothed.
MAX_UNSMOOTHED_VALUES = 48
EM_ITERATIONS = 8


def smooth_counts(counts: np.ndarray, bandwidth: float) -> np.ndarray:
    """Convolve `counts` with a Gaussian kernel of standard deviation `bandwidth`."""
    kernel = signal.windows.gaussian(2 * int(4 * bandwidth) + 1, bandwidth)
    return signal.fftconvolve(counts, kernel / kernel.sum(), mode="same").clip(0)


def fit_integer_table(target: Target, points: np.ndarray, weights: np.ndarray) -> IntegerTable:
    """Return the smoothed, weighted frequencies of each integer column of `points`."""
    integers = points[:, target.continuous_dimension :]
    if not integers.size:
        return EMPTY_INTEGER_TABLE
    lower, upper = target.bounds
    margin = np.where(
        upper - lower <= MAX_FULL_SUPPORT_WIDTH,
        MAX_FULL_SUPPORT_WIDTH,
        3 + np.ptp(integers, axis=0) // 2,
    )
    minima = np.maximum(integers.min(axis=0) - margin, lower)
    widths = np.minimum(integers.max(axis=0) + margin, upper) - minima + 1
    if widths.max() > MAX_TABLE_WIDTH:
        name = target.get_column_name(target.continuous_dimension + int(widths.argmax()))
        raise NotApplicableError(
            f"'{name}' spreads over more than {MAX_TABLE_WIDTH} integers. Use a continuous "
            "variable instead."
        )
    table = np.zeros((len(minima), int(widths.max())))
    for column, width in enumerate(widths.astype(int)):
        counts = np.bincount((integers[:, column] - minima[column]).astype(int), weights, width)
        distinct_count = np.count_nonzero(counts)
        if distinct_count > MAX_CATEGORICAL_VALUES:
            # Zero counts in the tails would give rare, very large importance weights.
            scale = float(np.cov(np.arange(width), aweights=counts, bias=True)) ** 0.5 + 0.1
            if distinct_count > MAX_UNSMOOTHED_VALUES:
                counts = smooth_counts(counts, scale / 6)
            counts = 0.9 * counts + 0.1 * smooth_counts(counts, scale)
        table[column, :width] = counts + 2 / width
    return IntegerTable(minima, table / table.sum(axis=1, keepdims=True))


def compute_matrix_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """Raise a symmetric `matrix` to `exponent`, with its condition number limited to 1e14."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    eigenvalues = np.maximum(eigenvalues, 1e-14 * eigenvalues.max(initial=0))
    return eigenvectors * eigenvalues**exponent @ eigenvectors.T


def match_moments(
    target: Target, points: np.ndarray, weights: np.ndarray, shrinkage: float = 0.0
) -> Component:
    """Fit the weighted mean and covariance, with correlations multiplied by 1 − `shrinkage`."""
    continuous = points[:, : target.continuous_dimension]
    total_weight = weights.sum()
    mean = weights @ continuous / total_weight
    deviations = continuous - mean
    scale = np.sqrt(weights @ deviations**2 / total_weight) + 1e-14 * abs(mean) + 1e-100
    standardized = deviations / scale
    # With fewer than two draws for each dimension, correlations cannot be estimated.
    min_shrinkage = 1.0 if total_weight < 2 * target.continuous_dimension else 1e-12
    shrinkage = max(shrinkage, min_shrinkage)
    correlation = (1 - shrinkage) * (standardized.T * weights) @ standardized / total_weight
    cholesky = np.linalg.cholesky(
        correlation + max(shrinkage, 1e-10) * np.eye(target.continuous_dimension)
    )
    return Component(
        weight=total_weight / len(points),
        mean=mean,
        factor=scale[:, None] * cholesky,
        integer_table=fit_integer_table(target, points, weights),
    )


def match_scores(initial: Component, points: np.ndarray, gradients: np.ndarray) -> Component:
    """Fit the Gaussian of minimum Fisher divergence to `points` and log density `gradients`.

    The fit is exact for a Gaussian target, even from few draws. `initial` preconditions it.
    """
    whitened = (points[:, : len(initial.mean)] - initial.mean) @ initial.whitening_matrix
    scores = gradients @ initial.factor
    point_covariance = np.atleast_2d(np.cov(whitened.T))
    score_covariance = np.atleast_2d(np.cov(scores.T))
    # The solution is the geometric mean of `point_covariance` and the inverse score covariance.
    score_sqrt = compute_matrix_power(score_covariance, 0.5)
    inverse_sqrt = compute_matrix_power(score_covariance, -0.5)
    inner_sqrt = compute_matrix_power(score_sqrt @ point_covariance @ score_sqrt, 0.5)
    covariance = inverse_sqrt @ inner_sqrt @ inverse_sqrt
    whitened_mean = whitened.mean(axis=0) + covariance @ scores.mean(axis=0)
    return replace(
        initial,
        mean=initial.mean + initial.factor @ whitened_mean,
        factor=initial.factor @ compute_matrix_power(covariance, 0.5),
    )


def split_components(
    target: Target, points: np.ndarray, components: list[Component]
) -> list[Component]:
    """Split each of `components` along its direction of skewness, then run EM on `points`.

    Components with too few points are dropped. If all are, return the last valid mixture.
    """
    split_weights = []
    for weights in softmax_rows(evaluate_components(components, points)):
        deviations = points - weights @ points / weights.sum()
        covariance = (deviations.T * weights) @ deviations / weights.sum()
        scale = np.sqrt(covariance.diagonal()) + 1e-100
        correlation = covariance / np.outer(scale, scale)
        whitened = deviations / scale @ compute_matrix_power(correlation, -0.5)
        # The variance grows fastest along this direction, which indicates a skew or a funnel.
        direction = weights * (whitened**2).sum(axis=1) @ whitened
        is_positive_side = whitened @ direction > 0
        split_weights += [weights * is_positive_side, weights * ~is_positive_side]

    responsibilities = np.array(split_weights)
    min_point_count = 20 + 3 * target.continuous_dimension
    for _ in range(EM_ITERATIONS):
        retained = [weights for weights in responsibilities if weights.sum() > min_point_count]
        if not retained:
            return components
        components = [match_moments(target, points, weights) for weights in retained]
        responsibilities = softmax_rows(evaluate_components(components, points))
    total_weight = sum(component.weight for component in components)
    return [replace(component, weight=component.weight / total_weight) for component in components]
