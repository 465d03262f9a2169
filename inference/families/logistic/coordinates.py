"""Coordinates in which the posterior of logistic regression is close to a standard normal.

Given the weights' scale the posterior is nearly Gaussian, but that Gaussian shrinks with the scale
if the features are uninformative, and grows with it if the classes are separable. So splines
interpolate variational Gaussians fitted at a sequence of scales. The first coordinate gives the log
scale, and the others standardize the parameters. A poor fit reduces efficiency and adds no bias.
"""

from collections import Counter
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import chdtri, logsumexp, ndtri, softmax
from scipy.stats import multivariate_t, norm

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.families.logistic.problem import (
    LOG_SCALE_MEAN,
    LOG_SCALE_SD,
    LogisticProblem,
)
from bayeszoo.inference.families.logistic.variational import fit_gaussian_sequence
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.numerics.gradients import ValueAndGradient
from bayeszoo.inference.sampling.hmc import FlowResult
from bayeszoo.inference.sampling.importance import WeightedSample

LOG_SCALE_GRID_SIZE = 2000  # nodes for the variational marginal of the log scale
MIN_DEGREES_OF_FREEDOM = 4  # of the proposal, so that its variance is finite
LOG_SCALE_SHIFTS = (0, 0, 0, 0.5, 1, 1.75, 3)  # of the proposal's components, with label noise


class Parameterization(NamedTuple):
    """The log scale and the parameter vector that correspond to each point.

    `log_sds` are the interpolated Gaussian's along its basis, at `clipped_log_scale`, which is
    the log scale clipped to the range of the splines.
    """

    log_scale: np.ndarray
    parameters: np.ndarray
    log_sds: np.ndarray
    clipped_log_scale: np.ndarray


class StandardizedPoints(NamedTuple):
    """Points, and the interpolated Gaussian's log sds at each."""

    points: np.ndarray
    log_sds: np.ndarray


class Coordinates:
    """A bijection between (log scale, parameters) and points of shape (count, 1 + parameters).

    It is also a `LogLikelihood`: a call returns the log of the joint density over the standard
    normal density, so its expectation under the standard normal is the evidence.

    Attributes:
        elbo: The variational lower bound on the log evidence.
        component_count: The number of components in the importance sampling proposal.
    """

    @limit_blas_threads()
    def __init__(self, problem: LogisticProblem) -> None:
        parameter_count = problem.parameter_count
        self.problem = problem
        self.curvature = np.zeros(1 + parameter_count)
        self.component_count = 1 if problem.epsilon == 0 else len(LOG_SCALE_SHIFTS) + 1
        cost_per_row = 4.0 * parameter_count + 100 * problem.class_count
        self.cost = len(problem.data.raw) * cost_per_row + 4 * parameter_count**2

        fits = fit_gaussian_sequence(problem)
        knots = np.array([fit.log_scale for fit in fits])
        self._log_scale_limits = knots[[0, -1]]
        grid = np.linspace(knots[0], knots[-1], LOG_SCALE_GRID_SIZE)
        elbos = CubicSpline(knots, [fit.elbo for fit in fits])(grid)
        cell_weight = (grid[1] - grid[0]) / LOG_SCALE_SD / np.sqrt(2 * np.pi)
        self.elbo = float(logsumexp(elbos, b=cell_weight))
        masses = softmax(elbos)
        self._log_scale_mean = masses @ grid
        self._log_scale_sd = np.sqrt(masses @ (grid - self._log_scale_mean) ** 2)

        # One basis serves every scale, so only a mean and the sds along it are interpolated.
        basis = fits[np.abs(knots - self._log_scale_mean).argmin()].covariance_factor
        self._basis = basis
        self._inverse_basis = np.linalg.inv(basis)
        self._log_normalizer = np.linalg.slogdet(basis).logabsdet - np.log(LOG_SCALE_SD)
        precisions = [np.sum(basis * (fit.precision @ basis), axis=0) for fit in fits]
        knot_values = np.stack([[fit.mean for fit in fits], -np.log(precisions) / 2], axis=1)
        self._mean_and_log_sds = CubicSpline(knots, knot_values)

    def propose_points(self, uniforms: np.ndarray) -> WeightedSample:
        """Map `uniforms`, of shape (count, 2 + parameters), to an importance sample.

        The mean weight estimates the evidence. The proposal is Student's t, whose heavy tails
        bound the weights. With label noise, the likelihood at large scales is nearly piecewise
        constant, and a Gaussian covers only one piece. The proposal is then an equal mixture of
        the prior and of that t rescaled by each of `LOG_SCALE_SHIFTS`.
        """
        dimension = len(self.curvature)
        degrees_of_freedom = max(dimension, MIN_DEGREES_OF_FREEDOM)
        student_t = multivariate_t(np.zeros(dimension), df=degrees_of_freedom)
        components, radial_uniforms = np.divmod(self.component_count * uniforms[:, 0], 1)
        normals = ndtri(uniforms[:, 1:])
        with np.errstate(all="ignore"):  # a distant point's scale overflows, and its weight is 0
            chi_squares = chdtri(degrees_of_freedom, radial_uniforms)
            points = normals * np.sqrt(degrees_of_freedom / chi_squares)[:, None]
            if self.component_count == 1:
                log_weights = self._compute_log_joint(points) - student_t.logpdf(points)
            else:
                points = self._map_to_components(points, normals, components)
                log_joint = self._compute_log_joint(points)
                likelihood = self.problem.compute_log_likelihood(self.compute_parameters(points))
                log_densities = [log_joint - likelihood.values]  # the prior
                for shift, multiplicity in Counter(LOG_SCALE_SHIFTS).items():
                    source = self.rescale_logits(points, np.full(len(points), -shift))
                    log_density = student_t.logpdf(source.points) + source.log_jacobian
                    log_densities.append(log_density + np.log(multiplicity))
                log_proposal = logsumexp(log_densities, axis=0, b=1 / self.component_count)
                log_weights = log_joint - log_proposal
        return WeightedSample(points, np.where(np.isnan(log_weights), -np.inf, log_weights))

    def _map_to_components(
        self, student_points: np.ndarray, normals: np.ndarray, components: np.ndarray
    ) -> np.ndarray:
        """Return a draw from each of `components`. The last, the prior, is made from `normals`."""
        shifts = np.take(LOG_SCALE_SHIFTS, components.astype(int), mode="clip")
        rescaled_points = self.rescale_logits(student_points, shifts).points
        prior_points = self.convert_from_noncentred(normals)
        is_prior = components[:, None] == self.component_count - 1
        return np.where(is_prior, prior_points, rescaled_points)

    def convert_to_noncentred(self, points: np.ndarray) -> np.ndarray:
        """Map `points` to the non-centred coordinates, in which the prior is standard normal."""
        transformed = self._transform_points(points)
        prior_sds = self.problem.compute_prior_sds(transformed.log_scale).sds
        log_scale_z = (transformed.log_scale - LOG_SCALE_MEAN) / LOG_SCALE_SD
        return np.column_stack([log_scale_z, transformed.parameters / prior_sds])

    def convert_from_noncentred(self, noncentred: np.ndarray) -> np.ndarray:
        """Invert `convert_to_noncentred`."""
        return self._standardize_parameters(*self.problem.scale_noncentred(noncentred)).points

    def _compute_log_joint(self, points: np.ndarray) -> np.ndarray:
        """Return the log of likelihood × prior, as a density of `points`."""
        return self(points).values + norm.logpdf(points).sum(axis=1)

    def _standardize_parameters(
        self, log_scale: np.ndarray, parameters: np.ndarray
    ) -> StandardizedPoints:
        """Map `log_scale` and `parameters` to points: the inverse of `_transform_points`."""
        clipped_log_scale = log_scale.clip(*self._log_scale_limits)
        mean, log_sds = self._mean_and_log_sds(clipped_log_scale).swapaxes(0, 1)
        scale_coordinate = (log_scale - self._log_scale_mean) / self._log_scale_sd
        other_coordinates = (parameters - mean) @ self._inverse_basis.T / np.exp(log_sds)
        return StandardizedPoints(np.column_stack([scale_coordinate, other_coordinates]), log_sds)

    def _transform_points(self, points: np.ndarray) -> Parameterization:
        log_scale = self._log_scale_mean + self._log_scale_sd * points[:, 0]
        clipped_log_scale = log_scale.clip(*self._log_scale_limits)
        mean, log_sds = self._mean_and_log_sds(clipped_log_scale).swapaxes(0, 1)
        parameters = mean + (np.exp(log_sds) * points[:, 1:]) @ self._basis.T
        return Parameterization(log_scale, parameters, log_sds, clipped_log_scale)

    def rescale_logits(self, points: np.ndarray, log_factors: np.ndarray) -> FlowResult:
        """Multiply the scale and all logits by exp(`log_factors`), which fixes the boundaries.

        For separable classes, the posterior is wide along this flow and narrow across it.
        """
        coefficient_count = self.problem.coefficient_count
        source = self._transform_points(points)
        source.parameters[:, :coefficient_count] *= np.exp(log_factors)[:, None]
        target = self._standardize_parameters(source.log_scale + log_factors, source.parameters)
        log_sd_ratio = np.sum(source.log_sds - target.log_sds, axis=1)
        return FlowResult(target.points, coefficient_count * log_factors + log_sd_ratio)

    def recentre_log_scale(self, points: np.ndarray) -> Self:
        """Return a copy whose first coordinate is standardized by the posterior draws `points`.

        The variational fits underestimate the log scale.
        """
        log_scale = self._transform_points(points).log_scale
        recentred = copy(self)
        recentred._log_scale_mean = log_scale.mean()
        recentred._log_scale_sd = log_scale.std()
        return recentred

    def compute_parameters(self, points: np.ndarray) -> np.ndarray:
        """Return the parameter vector of each of the `points`."""
        return self._transform_points(points).parameters

    def convert_to_draws(self, points: np.ndarray) -> Draws:
        """Map `points` to the model's named variables."""
        transformed = self._transform_points(points)
        return self.problem.convert_to_draws(transformed.log_scale, transformed.parameters)

    def __call__(self, points: np.ndarray) -> ValueAndGradient:
        """Return log(joint density / standard normal density) at `points`, and its gradient."""
        log_scale, parameters, log_sds, clipped_log_scale = self._transform_points(points)
        log_ratio, parameter_gradient = self.problem.compute_log_likelihood(parameters)
        prior = self.problem.compute_prior_sds(log_scale)
        parameter_z = parameters / prior.sds
        log_scale_z = (log_scale - LOG_SCALE_MEAN) / LOG_SCALE_SD
        parameter_terms = log_sds - np.log(prior.sds) - parameter_z**2 / 2
        log_ratio += np.sum(parameter_terms, axis=1) + self._log_normalizer
        log_ratio += (np.sum(points**2, axis=1) - log_scale_z**2) / 2 + np.log(self._log_scale_sd)

        parameter_gradient -= parameter_z / prior.sds
        coordinate_gradient = parameter_gradient @ self._basis * np.exp(log_sds)
        # The log scale enters through the splines, unless it is clipped, and through the prior.
        mean_slope, log_sd_slope = self._mean_and_log_sds(clipped_log_scale, 1).swapaxes(0, 1)
        spline_derivative = np.sum(
            parameter_gradient * mean_slope
            + (coordinate_gradient * points[:, 1:] + 1) * log_sd_slope,
            axis=1,
        )
        prior_derivative = (
            np.sum((parameter_z**2 - 1) * prior.log_derivatives, axis=1)
            - log_scale_z / LOG_SCALE_SD
        )
        is_unclipped = clipped_log_scale == log_scale
        scale_gradient = self._log_scale_sd * (prior_derivative + spline_derivative * is_unclipped)
        gradients = points + np.column_stack([scale_gradient, coordinate_gradient])
        return ValueAndGradient(log_ratio, gradients)
