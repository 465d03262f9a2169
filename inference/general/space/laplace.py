"""Whitening of latent columns by their conditional Laplace approximation.

Given their parents, the latents of a funnel are nearly Gaussian, so whitening removes the funnel.
The change of variables is exact: a poor approximation reduces only the efficiency.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba.types import CompileResultWAP
from scipy import linalg

from bayeszoo.inference.general.space.newton import LaplaceProblem, evaluate_whitened, find_modes
from bayeszoo.inference.utils.deadline import iterate_timed_slices


class ConditionalModes(NamedTuple):
    """Laplace approximations to the latents, conditional on the other columns of n points."""

    modes: np.ndarray
    """The points with their latents at the conditional mode, shape (n, space.size)."""
    factors: np.ndarray
    """Banded Cholesky factors of the precision, shape (n, latent_count, band + 1)."""
    log_volumes: np.ndarray
    """Half the log determinant of each covariance, or NaN where the mode search failed."""


class WhitenedEvaluation(NamedTuple):
    """The fields of a `DensityEvaluation`, and the points with the whitening inverted."""

    log_density: np.ndarray
    gradient: np.ndarray
    terms: np.ndarray
    unwhitened_points: np.ndarray


@dataclass(frozen=True)
class LaplaceWhitening:
    """The change of variables, for points that have every column of the model."""

    evaluate_rows: CompileResultWAP
    problem: LaplaceProblem
    parents: np.ndarray
    """The continuous columns that the latents' conditional distribution depends on."""

    def find_conditional_modes(
        self, points: np.ndarray, initial_latents: np.ndarray | None = None
    ) -> ConditionalModes:
        """Maximize over the latents of `points`, from `initial_latents` or the problem's start."""
        if initial_latents is None:
            initial_latents = np.tile(self.problem.start, (len(points), 1))
        else:
            initial_latents = initial_latents.copy()
        modes = points.copy()
        factors = np.zeros((*initial_latents.shape, self.problem.band + 1))
        log_volumes = np.empty(len(points))
        find_modes(self.evaluate_rows, self.problem, modes, initial_latents, factors, log_volumes)
        return ConditionalModes(modes, factors, log_volumes)

    def compute_pooled_log_volume(self, conditionals: ConditionalModes) -> float:
        """Return half the log determinant of the mean covariance of `conditionals`."""
        scales = self.problem.scales[self.problem.latents]
        identity = np.eye(len(scales))
        covariance = np.zeros((len(scales), len(scales)))
        for factor in conditionals.factors:
            # In LAPACK's banded storage, a row of the lower factor is a column of the upper one.
            inverse_factor = linalg.solve_banded((0, self.problem.band), factor.T[::-1], identity)
            inverse_factor /= scales[:, None]
            covariance += inverse_factor @ inverse_factor.T / len(conditionals.factors)
        return float(np.linalg.slogdet(covariance).logabsdet / 2 + np.log(scales).sum())

    def whiten_points(
        self, points: np.ndarray, conditionals: ConditionalModes | None = None
    ) -> np.ndarray:
        """Whiten the latents of `points`, giving NaN where the mode search failed.

        `conditionals` defaults to `find_conditional_modes(points)`.
        """
        modes, factors, log_volumes = conditionals or self.find_conditional_modes(points)
        latents = self.problem.latents
        whitened = points.copy()
        products = factors * (points - modes)[:, latents, None]
        whitened[:, latents] = np.where(np.isnan(log_volumes), np.nan, 0)[:, None]
        for lag in range(self.problem.band + 1):
            whitened[:, latents[: len(latents) - lag]] += products[:, lag:, lag]
        return whitened

    def evaluate_points(self, whitened: np.ndarray, differentiate: bool) -> WhitenedEvaluation:
        """Evaluate the log density at `whitened` points, and its gradient if `differentiate`."""
        point_count = len(whitened)
        points = whitened.copy()
        terms = np.zeros((point_count, len(self.problem.weights)))
        log_density = np.full(point_count, -np.inf)
        gradient = np.zeros((point_count, self.problem.continuous_dimension))
        for rows in iterate_timed_slices(point_count):
            evaluate_whitened(
                self.evaluate_rows,
                self.problem,
                points[rows],
                terms[rows],
                log_density[rows],
                gradient[rows] if differentiate else gradient[:0],
            )
        return WhitenedEvaluation(log_density, gradient, terms, points)
