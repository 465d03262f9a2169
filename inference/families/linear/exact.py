"""A linear model's posterior: Normal-inverse-gamma at each node of a grid over log g."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import (
    digamma,
    gammaincc,
    gammaln,
    logsumexp,
    poch,
    sici,
    softmax,
    stdtr,
    stdtrit,
)

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.latent_posterior import (
    ExactRegression,
    NoiseEstimate,
    build_point_expectations,
)
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.data.responses import ResponsePoints
from bayeszoo.inference.families.linear.problem import (
    LOG_G_RANGE,
    DesignSvd,
    LinearPrior,
    Polynomial,
)

MAX_RAW_MOMENT_SHAPE = 1000  # above this inverse gamma shape, the raw moments of σ cancel
LOG_DENSITY_RANGE = 36  # nats; nodes further below the maximum are lost to rounding
BISECTION_STEPS = 60  # enough for double precision
SAMPLING_REFINEMENT = 20  # cells per quadrature node, when drawing g


class ConditionalPosterior(NamedTuple):
    """The Normal-inverse-gamma posterior at each `g`, along the right singular vectors.

    Attributes:
        log_evidence: The log evidence given g.
        rate: The rate parameter of σ².
        mean, variance: The weights' mean, and their variance divided by σ², of shape (g, terms).
    """

    g: np.ndarray
    log_evidence: np.ndarray
    rate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class StudentComponents(NamedTuple):
    """The location and scale of Student's t, with the quadrature nodes on the last axis."""

    locations: np.ndarray
    scales: np.ndarray


class Coefficient(NamedTuple):
    """A coefficient's posterior mean and sd, and the ends of its central 95% interval."""

    mean: float
    sd: float
    low: float
    high: float


class CoefficientMoments(NamedTuple):
    """The posterior mean and sd of each term's coefficient."""

    means: np.ndarray
    sds: np.ndarray


class ExactLinear(ExactRegression):
    """The posterior as a mixture of conjugate posteriors, by the trapezoid rule in log g.

    Attributes:
        nodes, node_masses: The conditional posteriors of non-negligible mass, and those masses.
        posterior_shape: The shape parameter of σ², which is the same at every node.
        mean: The posterior mean of the weights.
    """

    def __init__(
        self,
        model: Model,
        data: ResponsePoints,
        basis: Polynomial,
        svd: DesignSvd,
        prior: LinearPrior,
    ) -> None:
        self.model = model
        self.data = data
        self.basis = basis
        self.svd = svd
        self.prior = prior
        self.posterior_shape = prior.shape + model.n / 2
        if prior.weight_scale:
            log_g = np.log([prior.weight_scale**2])
            log_prior = np.zeros(1)
        else:
            # The posterior sd of log g is at least √(2 / terms), so this spacing resolves it.
            self._spacing = 0.5 / np.sqrt(4 + len(basis.names))
            log_g = np.arange(*LOG_G_RANGE, self._spacing)
            log_prior = prior.compute_log_density(log_g) + np.log(self._spacing)
        self._all_nodes = self._compute_conditional(np.exp(log_g))
        log_joint = self._all_nodes.log_evidence + log_prior
        self.log_evidence = float(logsumexp(log_joint))
        self._all_log_masses = log_joint - self.log_evidence
        is_significant = log_joint > log_joint.max() - LOG_DENSITY_RANGE
        self.nodes = ConditionalPosterior(*(field[is_significant] for field in self._all_nodes))
        self.node_masses = softmax(log_joint[is_significant])
        self.mean = self.node_masses @ self.nodes.mean @ svd.right_vectors
        noise_moments = self._compute_noise_moments()
        self.noise = NoiseEstimate(noise_moments.mean, noise_moments.sd)

    def _compute_conditional(self, g: np.ndarray) -> ConditionalPosterior:
        singular_values = self.svd.singular_values
        targets = self.svd.projected_targets
        prior_variances = self.prior.compute_relative_variances(g, len(targets))
        target_variances = 1 + prior_variances * singular_values**2
        sum_of_squares = self.svd.residual_sum_of_squares + np.sum(
            targets**2 / target_variances, axis=1
        )
        prior_rate = self.prior.compute_rate(g)
        rate = prior_rate + sum_of_squares / 2
        log_prior_normalizer = self.prior.shape * np.log(prior_rate) - gammaln(self.prior.shape)
        log_normalizer = self.posterior_shape * np.log(rate) - gammaln(self.posterior_shape)
        log_evidence = (
            self._log_likelihood_constant
            + log_prior_normalizer
            - log_normalizer
            - np.log(target_variances).sum(axis=1) / 2
        )
        mean = singular_values * targets * prior_variances / target_variances
        return ConditionalPosterior(g, log_evidence, rate, mean, prior_variances / target_variances)

    @property
    def _log_likelihood_constant(self) -> float:
        return self.data.log_jacobian - self.model.n / 2 * np.log(2 * np.pi)

    @property
    def accuracy(self) -> float:
        nodes = self.nodes
        singular_values = self.svd.singular_values
        residuals = self.svd.projected_targets - singular_values * nodes.mean
        sum_of_squares = self.svd.residual_sum_of_squares + np.sum(residuals**2, axis=1)
        quadratic_term = (
            sum_of_squares * self.posterior_shape / nodes.rate + nodes.variance @ singular_values**2
        )
        mean_log_variance = np.log(nodes.rate) - digamma(self.posterior_shape)
        deviance = self.node_masses @ (self.model.n * mean_log_variance + quadratic_term)
        return float(self._log_likelihood_constant - deviance / 2)

    def _compute_student_components(self, loadings: np.ndarray) -> StudentComponents:
        """Return the distribution of each entry of `loadings` @ weights, at each node."""
        nodes = self.nodes
        rotated = loadings @ self.svd.right_vectors.T
        scales = np.sqrt(rotated**2 @ nodes.variance.T * nodes.rate / self.posterior_shape)
        return StudentComponents(rotated @ nodes.mean.T, scales)

    def _compute_linear_moments(self, loadings: np.ndarray) -> list[Moments]:
        """Return the posterior moments of each entry of `loadings` @ weights."""
        shape = self.posterior_shape
        components = self._compute_student_components(loadings)
        means = components.locations @ self.node_masses
        variances = components.scales**2 * shape / (shape - 1)
        squared_deviations = (components.locations - means[:, None]) ** 2
        sds = np.sqrt((squared_deviations + variances) @ self.node_masses)
        kurtosis = 3 + 3 / (shape - 2)
        fourth_moments = (
            squared_deviations * (squared_deviations + 6 * variances) + kurtosis * variances**2
        ) @ self.node_masses
        return list(
            map(Moments, means.tolist(), sds.tolist(), fourth_moments.tolist(), strict=True)
        )

    def _compute_mixture_cdf(self, points: np.ndarray, components: StudentComponents) -> np.ndarray:
        """Return the CDF at `points` of a mixture of t `components` over the nodes."""
        # The offset prevents division by zero for a constant term.
        t_values = (points[:, None] - components.locations) / (components.scales + 1e-300)
        return stdtr(2 * self.posterior_shape, t_values) @ self.node_masses

    def _compute_quantiles(self, components: StudentComponents, probability: float) -> np.ndarray:
        """Return the `probability` quantile of each mixture in `components`, by bisection."""
        t_quantile = stdtrit(2 * self.posterior_shape, probability)
        # A mixture's quantile lies between those of its components.
        component_quantiles = components.locations + components.scales * t_quantile
        low = component_quantiles.min(axis=1)
        high = component_quantiles.max(axis=1)
        for _ in range(BISECTION_STEPS):
            midpoint = (low + high) / 2
            is_below = self._compute_mixture_cdf(midpoint, components) < probability
            low = np.where(is_below, midpoint, low)
            high = np.where(is_below, high, midpoint)
        return low

    def coefficients(self) -> CoefficientMoments:
        """Return means and sds in the data's units, with features measured from their centre."""
        table = self.coefficient_table(origin=self.data.centre).values()
        return CoefficientMoments(
            np.array([row.mean for row in table]), np.array([row.sd for row in table])
        )

    def coefficient_table(self, origin: np.ndarray | float = 0.0) -> dict[str, Coefficient]:
        """Return each term's coefficient in the data's units, with its 95% interval.

        The features are measured from `origin`.
        """
        data = self.data
        loadings = data.y_scale * self.basis.build_coefficient_map(data.centre - origin, data.scale)
        components = self._compute_student_components(loadings)
        lows = self._compute_quantiles(components, 0.025)
        highs = self._compute_quantiles(components, 0.975)
        means, sds, _ = np.array(self._compute_linear_moments(loadings)).T
        offsets = np.zeros(len(means))
        offsets[0] = data.y_centre
        rows = np.column_stack([means + offsets, sds, lows + offsets, highs + offsets])
        return dict(zip(self.basis.names, map(Coefficient._make, rows.tolist()), strict=True))

    @cached_property
    def moments(self) -> dict[str, Moments]:
        weight_moments = self._compute_linear_moments(np.eye(len(self.mean)))
        moments = dict(zip(self._weight_names, weight_moments, strict=True))
        moments["noise"] = self._compute_noise_moments()
        if not self.prior.weight_scale:
            log_scales = np.log(self.nodes.g) / 2
            mean = self.node_masses @ log_scales
            raw_moments = self.node_masses @ (log_scales - mean)[:, None] ** np.arange(1, 5)
            moments["log weight_scale"] = Moments.from_raw_moments(mean, raw_moments)
        return moments

    @property
    def _weight_names(self) -> list[str]:
        return [f"weights[{name}]" for name in self.basis.names]

    def _compute_noise_moments(self) -> Moments:
        """Return the posterior moments of σ."""
        shape = self.posterior_shape
        orders = np.arange(1, 5)
        if shape < MAX_RAW_MOMENT_SHAPE:
            raw_moments = self.nodes.rate[:, None] ** (orders / 2) * poch(shape, -orders / 2)
            return Moments.from_raw_moments(0.0, self.node_masses @ raw_moments)
        # The trapezoid rule over ±12 sds of the log precision is accurate to rounding error.
        log_precisions = np.linspace(-12, 12, 97) / np.sqrt(shape)
        weights = softmax(shape * (log_precisions - np.expm1(log_precisions)))
        node_centres = np.sqrt(self.nodes.rate / shape)
        centre = self.node_masses @ node_centres
        within_node = node_centres[:, None] * np.expm1(-log_precisions / 2)
        deviations = (node_centres - centre)[:, None] + within_node
        node_moments = weights @ deviations[..., None] ** orders
        return Moments.from_raw_moments(centre, self.node_masses @ node_moments)

    def _compute_log_g_cdf(self, log_g: np.ndarray) -> np.ndarray:
        """Return the posterior CDF at `log_g`, by sinc interpolation between the nodes."""
        phases = np.pi * (log_g[:, None] - np.log(self.nodes.g)) / self._spacing
        sine_integrals, _ = sici(phases)
        return ((0.5 + sine_integrals / np.pi) @ self.node_masses).clip(0, 1)

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        locations, scales = self._compute_student_components(np.eye(len(self.mean)))
        probabilities = {}
        for index, name in enumerate(self._weight_names):
            if name in points:
                components = StudentComponents(locations[index], scales[index])
                probabilities[name] = self._compute_mixture_cdf(points[name], components)
        if "noise" in points:
            ratios = self.nodes.rate / points["noise"][:, None].clip(1e-100) ** 2
            probabilities["noise"] = gammaincc(self.posterior_shape, ratios) @ self.node_masses
        if "log weight_scale" in points:
            log_g = 2 * points["log weight_scale"]
            probabilities["log weight_scale"] = self._compute_log_g_cdf(log_g)
        return probabilities

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        g = self.nodes.g.repeat(count) if self.prior.weight_scale else self._sample_g(count, rng)
        conditional = self._compute_conditional(g)
        noise = np.sqrt(conditional.rate / rng.gamma(self.posterior_shape, size=count))
        weights = rng.normal(conditional.mean, noise[:, None] * np.sqrt(conditional.variance))
        return self.prior.convert_to_draws(weights @ self.svd.right_vectors, noise, g)

    def _sample_g(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` values from a histogram so fine that the density is constant in a cell."""
        low, high = np.log(self.nodes.g[[0, -1]])
        cell_count = SAMPLING_REFINEMENT * len(self.node_masses)
        log_g, spacing = np.linspace(low, high, cell_count, retstep=True)
        log_evidence = self._compute_conditional(np.exp(log_g)).log_evidence
        masses = softmax(log_evidence + self.prior.compute_log_density(log_g))
        return np.exp(rng.choice(log_g, count, p=masses) + spacing * rng.uniform(-0.5, 0.5, count))

    def predict(self, X: Any = None) -> np.ndarray:
        return self.model.predict({"weights": self.mean[None]}, X)

    def build_predictive_expectations(self) -> list[Expectation]:
        design = self.basis(self.data.new_points)
        moments = self._compute_linear_moments(design)
        return build_point_expectations("f", moments, lambda draws: draws["weights"] @ design.T)

    def compute_log_loo(self, rows: np.ndarray) -> np.ndarray:
        """Return a ratio of evidences for each of the `rows`, by a rank-one downdate per node."""
        nodes = self._all_nodes
        shape = self.posterior_shape
        rotated = self.basis.design[rows] @ self.svd.right_vectors.T
        residuals = self.data.targets[rows, None] - rotated @ nodes.mean.T
        one_minus_leverage = np.maximum(1 - rotated**2 @ nodes.variance.T, 1e-16)
        loo_rate = np.maximum(
            nodes.rate - residuals**2 / (2 * one_minus_leverage), self.prior.compute_rate(nodes.g)
        )
        log_scale_term = np.log(one_minus_leverage / (2 * np.pi * nodes.rate)) / 2
        log_predictive = log_scale_term + (shape - 0.5) * np.log(loo_rate / nodes.rate)
        log_normalizer = np.log(poch(shape, -0.5) * self.data.y_scale)
        return -logsumexp(self._all_log_masses - log_predictive, axis=1) - log_normalizer
