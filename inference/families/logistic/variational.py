"""Gaussian variational approximations to the posterior of the parameters, given the log scale."""

from typing import NamedTuple

import numpy as np

from bayeszoo.inference.families.logistic.problem import (
    LOG_SCALE_MEAN,
    LOG_SCALE_SD,
    LogisticProblem,
)

LOG_SCALE_SPACING = 0.75
# Nats below the best ELBO at which the sequence of log scales ends. Large scales get one more nat
# for each parameter, which is about what a Gaussian loses when the classes are separable.
ELBO_RANGE = 10.0
MAX_ANTITHETIC_PAIRS = 32  # of draws for each expectation, which need only be approximate
MAX_ROW_EVALUATIONS = 200_000  # rows × pairs; reduces the pairs for large tables
MAX_NEWTON_STEPS = 30  # per log scale; an unconverged fit only costs efficiency
ELBO_TOLERANCE = 0.05  # nats; a smaller change counts as convergence
BACKTRACKING_FRACTIONS = 4.0 ** -np.arange(4)


class VariationalGaussian(NamedTuple):
    """A Gaussian approximation to the posterior of the parameters at one `log_scale`.

    `covariance_factor` is a matrix square root of the covariance. `elbo` includes the
    unnormalized log prior of `log_scale`.
    """

    log_scale: float
    mean: np.ndarray
    precision: np.ndarray
    covariance_factor: np.ndarray
    elbo: float


class ElboEvaluation(NamedTuple):
    """A Gaussian, the points that estimated its ELBO, and the log likelihood's gradient at each."""

    gaussian: VariationalGaussian
    points: np.ndarray
    gradients: np.ndarray


def fit_gaussian_sequence(problem: LogisticProblem) -> list[VariationalGaussian]:
    """Fit Gaussians at increasing, equally spaced log scales that cover the posterior.

    The first fit is at a scale so small that the prior dominates, whatever the features' units.
    Every other fit starts from its neighbour.
    """
    normals = _sample_antithetic_normals(problem)
    feature_magnitude = np.abs(problem.design).mean(axis=1).max() if len(problem.data.raw) else 1.0
    initial_log_scale = -2 - np.log(feature_magnitude)
    origin = np.zeros(problem.parameter_count)
    prior_sds = problem.compute_prior_sds(np.array(initial_log_scale)).sds
    precision = problem.compute_information(origin[None]) + np.diag(prior_sds**-2)
    fits = [_fit_gaussian(problem, normals, initial_log_scale, origin, precision)]
    for direction in (1, -1):
        elbo_range = ELBO_RANGE + (problem.parameter_count if direction > 0 else 0)
        while len(fits) < 2 or fits[-1].elbo > max(fit.elbo for fit in fits) - elbo_range:
            previous = fits[-1]
            log_scale = previous.log_scale + direction * LOG_SCALE_SPACING
            log_scales = np.array([previous.log_scale, log_scale])
            previous_sds, next_sds = problem.compute_prior_sds(log_scales).sds
            precision = previous.precision + np.diag(next_sds**-2 - previous_sds**-2)
            fits.append(_fit_gaussian(problem, normals, log_scale, previous.mean, precision))
        fits.reverse()
    return fits


def _sample_antithetic_normals(problem: LogisticProblem) -> np.ndarray:
    """Return fixed draws of shape (count, parameters), with mean 0 and variance 1 exactly."""
    affordable_pairs = MAX_ROW_EVALUATIONS // (len(problem.data.raw) + 1)
    pair_count = int(np.clip(affordable_pairs, 1, MAX_ANTITHETIC_PAIRS))
    normals = np.random.default_rng(0).standard_normal((pair_count, problem.parameter_count))
    return np.vstack([normals, -normals]) / np.sqrt(np.mean(normals**2, axis=0))


def _fit_gaussian(
    problem: LogisticProblem,
    normals: np.ndarray,
    log_scale: float,
    initial_mean: np.ndarray,
    initial_precision: np.ndarray,
) -> VariationalGaussian:
    """Maximize the ELBO at `log_scale` by damped Newton steps (Opper & Archambeau 2009).

    The derivatives are averaged over the Gaussian, using the standard normal draws `normals`.
    """
    prior_sds = problem.compute_prior_sds(np.array(log_scale)).sds
    log_prior = -(((log_scale - LOG_SCALE_MEAN) / LOG_SCALE_SD) ** 2) / 2

    def evaluate_elbo(mean: np.ndarray, precision: np.ndarray) -> ElboEvaluation:
        eigenvalues, eigenvectors = np.linalg.eigh(precision * prior_sds * prior_sds[:, None])
        eigenvalues = np.maximum(eigenvalues, 1)  # no wider than the prior
        factor = eigenvectors * prior_sds[:, None] / eigenvalues**0.5
        scaled_eigenvectors = eigenvectors / prior_sds[:, None]
        clipped_precision = scaled_eigenvectors * eigenvalues @ scaled_eigenvectors.T
        # The symmetric square root is continuous, so the same normals give comparable ELBOs.
        points = mean + normals @ eigenvectors @ factor.T
        evaluation = problem.compute_log_likelihood(points)
        kl_terms = (mean / prior_sds) ** 2 + 1 / eigenvalues + np.log(eigenvalues) - 1
        elbo = evaluation.values.mean() - np.sum(kl_terms) / 2 + log_prior
        gaussian = VariationalGaussian(log_scale, mean, clipped_precision, factor, elbo)
        return ElboEvaluation(gaussian, points, evaluation.gradients)

    current, points, gradients = evaluate_elbo(initial_mean, initial_precision)
    for _ in range(MAX_NEWTON_STEPS):
        newton_precision = problem.compute_information(points) + np.diag(prior_sds**-2)
        damped_precision = (newton_precision + current.precision) / 2
        mean_gradient = gradients.mean(axis=0) - current.mean / prior_sds**2
        step = current.covariance_factor @ (mean_gradient @ current.covariance_factor)
        for fraction in BACKTRACKING_FRACTIONS:
            precision = current.precision + fraction * (damped_precision - current.precision)
            trial, points, gradients = evaluate_elbo(current.mean + fraction * step, precision)
            improvement = trial.elbo - current.elbo
            if improvement > -ELBO_TOLERANCE:
                current = trial
                break
        if not improvement > ELBO_TOLERANCE:
            break
    return current
