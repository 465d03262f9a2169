"""A default linear model's exact posterior: a mixture over g of conjugate posteriors."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaincc, polygamma, stdtr

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Moments
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.families.anova.exact.base import ExactLinearPosterior
from bayeszoo.inference.families.anova.exact.variance_ratios import RatioNodes, integrate_ratios
from bayeszoo.inference.families.anova.problem import Submodel
from bayeszoo.inference.numerics.blas import limit_blas_threads

POSTERIOR_REFINEMENT = 8  # quantiles and draws need this many times the evidence's nodes
QUANTILE_BRACKET_SCALES = 5  # exceeds Student's 97.5% quantile from 2 degrees of freedom up


class StudentParameters(NamedTuple):
    """The location and the scale of one effect's conditional t distribution, at each node."""

    locations: np.ndarray
    scales: np.ndarray


class ExactEffects(ExactLinearPosterior):
    """The posterior of `submodel`. The evidence is computed eagerly, and all else lazily."""

    relative_error = 0.01  # the CDF of log g is a step function with a step at each node

    def __init__(self, model: Model, submodel: Submodel, seed: list[int]) -> None:
        self.model = model
        self.submodel = submodel
        self.seed = seed
        design = submodel.design
        # The copy takes the cached matrices with it, so that many models use little memory.
        nodes = integrate_ratios(copy(submodel), seed)
        null_log_evidence = design.reference_prior.compute_null_log_evidence(
            design.n, design.response_norm**2
        )
        self.log_evidence = null_log_evidence + nodes.log_bayes_factor
        self.error = nodes.error

        # The score of each g has mean 0, which gives the mean residual sum of squares over σ².
        mean_chi_squares = nodes.weights @ (submodel.prior_scales**2 * np.exp(-nodes.log_g))
        squares = design.n - np.sum(1 - mean_chi_squares)
        log_sigma = nodes.weights @ self._compute_mean_log_sigma(nodes)
        self._accuracy = float(-design.n * (np.log(2 * np.pi) / 2 + log_sigma) - squares / 2)

    @property
    def accuracy(self) -> float:
        """The posterior mean of the log likelihood."""
        return self._accuracy

    def _compute_mean_log_sigma(self, nodes: RatioNodes) -> np.ndarray:
        """Return E[log σ | g] at each of `nodes`, where yᵀΣ⁻¹y/σ² is chi-squared."""
        half_dof = self.submodel.degrees_of_freedom / 2
        offset = np.log(self.submodel.design.response_norm**2 / 2) - digamma(half_dof)
        return (nodes.log_squares + offset) / 2

    @cached_property
    @limit_blas_threads()
    def nodes(self) -> RatioNodes:
        """The refined nodes in log g that represent the posterior."""
        return integrate_ratios(self.submodel, self.seed, POSTERIOR_REFINEMENT)

    @cached_property
    def _student_parameters(self) -> dict[str, StudentParameters]:
        """The conditional t distributions of the intercept and of each fixed effect."""
        design = self.submodel.design
        equations = self.submodel.equations
        fixed_effects = self.submodel.fixed_effects
        names = ["intercept", *(f"effect[{label}]" for label in fixed_effects.labels)]
        linear_map = np.zeros((len(names), 1 + len(equations.joint_indices)))
        linear_map[0, 0] = 1
        linear_map[1:, 1:] = fixed_effects.matrix[:, equations.joint_indices]

        location_batches = []
        scale_batches = []
        for batch in equations.iterate_batches(len(self.nodes.log_g)):
            cholesky = equations.factorize_precision(self.nodes.log_g[batch]).cholesky
            whitened = design.response_norm * np.linalg.solve(cholesky[:, :-1, :-1], linear_map.T)
            location_batches.append(np.vecmat(cholesky[:, -1, :-1], whitened))
            norms = np.linalg.norm(whitened, axis=1) * cholesky[:, -1, -1:]
            scale_batches.append(norms / self.submodel.degrees_of_freedom**0.5)
        locations = np.concatenate(location_batches) + design.mean * linear_map[:, 0]
        scales = np.concatenate(scale_batches)
        return {
            name: StudentParameters(locations[:, index], scales[:, index])
            for index, name in enumerate(names)
        }

    @cached_property
    def _log_g_by_name(self) -> dict[str, np.ndarray]:
        """The value of each log g at each node."""
        names = (f"log g[{name}]" for name in self.submodel.ratio_names)
        return dict(zip(names, self.nodes.log_g.T, strict=True))

    def _compute_mixture_moments(
        self, means: np.ndarray, second: np.ndarray, third: float, fourth: np.ndarray
    ) -> Moments:
        """Combine each node's mean and its `second`, `third` and `fourth` central moments."""
        weights = self.nodes.weights
        mean = float(weights @ means)
        offsets = means - mean
        variance = float(weights @ (offsets**2 + second))
        if not np.isfinite(fourth).all():
            return Moments(mean, variance**0.5, np.inf)
        fourth_about_mean = offsets**4 + 6 * offsets**2 * second + 4 * offsets * third + fourth
        return Moments(mean, variance**0.5, float(weights @ fourth_about_mean))

    @cached_property
    def moments(self) -> dict[str, Moments]:
        """The posterior moments of the intercept, each fixed effect, log σ and each log g."""
        dof = self.submodel.degrees_of_freedom
        second = dof / (dof - 2) if dof > 2 else np.inf
        fourth = 3 * second * dof / (dof - 4) if dof > 4 else np.inf
        moments = {
            name: self._compute_mixture_moments(
                locations, second * scales**2, 0, fourth * scales**4
            )
            for name, (locations, scales) in self._student_parameters.items()
        }
        cumulants = {order: polygamma(order - 1, dof / 2) / (-2) ** order for order in (2, 3, 4)}
        moments["log_sigma"] = self._compute_mixture_moments(
            self._compute_mean_log_sigma(self.nodes),
            second=cumulants[2],
            third=cumulants[3],
            fourth=cumulants[4] + 3 * cumulants[2] ** 2,
        )
        for name, log_g in self._log_g_by_name.items():
            zeros = np.zeros_like(log_g)
            moments[name] = self._compute_mixture_moments(log_g, zeros, 0, zeros)
        return moments

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the marginal posterior CDF of each variable at its `points`."""
        dof = self.submodel.degrees_of_freedom
        probabilities = {}
        for name, values in points.items():
            column = np.asarray(values)[:, None]
            if name in self._log_g_by_name:
                conditional_cdf = (1 + np.sign(column - self._log_g_by_name[name])) / 2
            elif name == "log_sigma":
                differences = self._compute_mean_log_sigma(self.nodes) - column
                conditional_cdf = gammaincc(dof / 2, np.exp(2 * differences + digamma(dof / 2)))
            else:
                locations, scales = self._student_parameters[name]
                conditional_cdf = stdtr(dof, (column - locations) / scales)
            probabilities[name] = conditional_cdf @ self.nodes.weights
        return probabilities

    def compute_interval(self, name: str) -> tuple[float, float]:
        """Return the central 95% interval of `name`, the intercept or a fixed effect."""
        locations, scales = self._student_parameters[name]
        margin = QUANTILE_BRACKET_SCALES * scales
        bracket = ((locations - margin).min(), (locations + margin).max())

        def compute_cdf_residual(value: float, probability: float) -> float:
            return self.cdf({name: np.array([value])})[name][0] - probability

        low, high = (
            brentq(compute_cdf_residual, *bracket, args=(probability,), xtol=1e-6 * scales.min())
            for probability in (0.025, 0.975)
        )
        return low, high

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Return `count` draws, by resampling the nodes and then sampling given g."""
        log_g = rng.choice(self.nodes.log_g, count, p=self.nodes.weights)
        if log_g.shape[1] == 1:  # the nodes are a uniform grid, so jitter within a grid cell
            log_g += np.diff(self.nodes.log_g[:, 0]).min() * rng.uniform(-0.5, 0.5, log_g.shape)
        batches = [
            self.submodel.sample_conditional(log_g[batch], rng)
            for batch in self.submodel.equations.iterate_batches(len(log_g))
        ]
        return {
            name: np.concatenate([draws[name] for draws in batches])
            for name in self.model.layout.shapes
        }

    @cached_property
    def mean_draw(self) -> Draws:
        intercept = np.zeros(1)
        theta = np.zeros((1, len(self.submodel.ratio_indices)))
        for batch in self.submodel.equations.iterate_batches(len(self.nodes.log_g)):
            weights = self.nodes.weights[batch]
            means = self.submodel.sample_conditional(self.nodes.log_g[batch], rng=None)
            intercept += weights @ means["intercept"]
            theta += (weights * np.exp(means["log_sigma"])) @ means["theta"]
        return {"intercept": intercept, "log_sigma": np.zeros(1), "theta": theta}
