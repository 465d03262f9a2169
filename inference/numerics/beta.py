"""The truncated Beta distribution, computed so that it stays accurate where its mass underflows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_pair, validate_range, validate_real

PARAMETER_RANGE = (1e-6, 1e12)
"""Outside it a Beta prior is a point mass in double precision, or its log density is inaccurate."""
MIN_DIRECT_CDF = 1e-280  # probability; below it `betainc` is close to underflow
MIN_INVERTIBLE_MASS = 1e-100  # probability; below it quantiles are found by root finding
MIN_STIRLING_ARGUMENT = 100  # above it, three terms of Stirling's series are exact to rounding
CONTINUED_FRACTION_DEPTH = 30  # levels; exact to rounding wherever the cdf underflows
QUADRATURE_TAIL_NATS = 60  # decay of the log density that the quadrature panels must cover
LEGENDRE_NODES, LEGENDRE_WEIGHTS = special.roots_legendre(24)


class Mode(NamedTuple):
    """The maximizer of a density. `note` is empty if it is a unique interior point."""

    value: float
    note: str


class QuadratureRule(NamedTuple):
    """Nodes in logit x and their normalized weights, both on the last axis."""

    logits: np.ndarray
    weights: np.ndarray


def compute_log_rising_factorial(start: ArrayLike, steps: ArrayLike) -> np.ndarray:
    """Compute log Γ(start + steps) − log Γ(start), without cancellation for large `start`."""
    start, steps = np.broadcast_arrays(np.asarray(start, float), np.asarray(steps, float))
    end = start + steps

    def compute_correction(x: np.ndarray) -> np.ndarray:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x**2)) / x**2) / x

    stirling = (start - 0.5) * np.log1p(steps / start) + steps * (np.log(end) - 1)
    stirling = stirling + compute_correction(end) - compute_correction(start)
    direct = special.gammaln(end) - special.gammaln(start)
    return np.where(start > MIN_STIRLING_ARGUMENT, stirling, direct)


def compute_log_cdf(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> np.ndarray:
    """Compute log P(Beta(a, b) ≤ x), by the continued fraction DLMF 8.17.22 in the far tail."""
    a, b, x = np.broadcast_arrays(*(np.asarray(value, float) for value in (a, b, x)))
    cdf = special.betainc(a, b, x)
    with np.errstate(divide="ignore"):
        log_cdf = np.array(np.log(cdf))
    underflows = (cdf < MIN_DIRECT_CDF) & (x > 0)
    if underflows.any():
        a = a[underflows]
        b = b[underflows]
        x = x[underflows]
        fraction = np.ones_like(x)
        for m in range(CONTINUED_FRACTION_DEPTH, -1, -1):
            fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / fraction
            if m:
                fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction
        log_prefactor = a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b)
        log_cdf[underflows] = log_prefactor - np.log(a * fraction)
    return log_cdf


def compute_log_mass(a: ArrayLike, b: ArrayLike, low: float, high: ArrayLike) -> np.ndarray:
    """Compute log P(low < Beta(a, b) ≤ high), as a difference within the smaller tail."""
    log_below_high = compute_log_cdf(a, b, high)
    if low == 0:
        return log_below_high
    log_above_low = compute_log_cdf(b, a, 1 - low)
    use_lower_tail = log_below_high < log_above_low
    log_tail = np.where(use_lower_tail, log_below_high, log_above_low)
    log_excluded = np.where(
        use_lower_tail, compute_log_cdf(a, b, low), compute_log_cdf(b, a, 1 - np.asarray(high))
    )
    with np.errstate(divide="ignore"):
        return log_tail + np.log(-np.expm1(np.minimum(log_excluded - log_tail, 0)))


@dataclass(frozen=True)
class TruncatedBeta:
    """Beta(a, b) truncated to (low, high). Arrays for `a` and `b` give a batch of distributions."""

    a: float | np.ndarray
    b: float | np.ndarray
    low: float = 0.0
    high: float = 1.0

    @cached_property
    def log_normalizer(self) -> np.ndarray:
        """Log probability of (low, high) under the untruncated Beta(a, b)."""
        return compute_log_mass(self.a, self.b, self.low, self.high)

    @property
    def is_truncated(self) -> bool:
        return (self.low, self.high) != (0, 1)

    def __str__(self) -> str:
        interval = f" on ({self.low:g}, {self.high:g})" if self.is_truncated else ""
        return f"Beta({self.a:g}, {self.b:g}){interval}"

    def condition_on_counts(self, ones: ArrayLike, zeros: ArrayLike) -> TruncatedBeta:
        """Return the conjugate posterior after `ones` successes and `zeros` failures."""
        return TruncatedBeta(np.add(self.a, ones), np.add(self.b, zeros), self.low, self.high)

    def compute_log_marginal(self, ones: ArrayLike, zeros: ArrayLike) -> np.ndarray:
        """Compute log E[x^ones (1 − x)^zeros], the log probability of one Bernoulli sequence."""
        log_untruncated = (
            compute_log_rising_factorial(self.a, ones)
            + compute_log_rising_factorial(self.b, zeros)
            - compute_log_rising_factorial(self.a + self.b, np.add(ones, zeros))
        )
        posterior = self.condition_on_counts(ones, zeros)
        return log_untruncated + posterior.log_normalizer - self.log_normalizer

    def cdf(self, x: ArrayLike) -> np.ndarray:
        clipped = np.clip(x, self.low, self.high)
        return np.exp(compute_log_mass(self.a, self.b, self.low, clipped) - self.log_normalizer)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        log_kernel = special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, np.negative(x))
        log_density = log_kernel - special.betaln(self.a, self.b) - self.log_normalizer
        in_support = np.greater_equal(x, self.low) & np.less_equal(x, self.high)
        return np.exp(np.where(in_support, log_density, -np.inf))

    def ppf(self, probability: ArrayLike) -> np.ndarray:
        """Invert the cdf at `probability`, from the nearer tail of the untruncated Beta."""
        a, b, probability, mass = np.broadcast_arrays(
            self.a, self.b, probability, np.exp(self.log_normalizer)
        )
        lower_tail = special.betainc(a, b, self.low) + probability * mass
        upper_tail = special.betaincc(a, b, self.high) + (1 - probability) * mass
        quantiles = np.where(
            lower_tail < 0.5,
            special.betaincinv(a, b, np.minimum(lower_tail, 1)),
            special.betainccinv(a, b, np.minimum(upper_tail, 1)),
        )
        underflows = mass < MIN_INVERTIBLE_MASS
        if underflows.any():
            from scipy.optimize.elementwise import find_root

            def compute_residual(
                x: np.ndarray, a: np.ndarray, b: np.ndarray, probability: np.ndarray
            ) -> np.ndarray:
                return TruncatedBeta(a, b, self.low, self.high).cdf(x) - probability

            arguments = (a[underflows], b[underflows], probability[underflows])
            solution = find_root(compute_residual, (self.low, self.high), args=arguments)
            quantiles[underflows] = solution.x
        return np.clip(quantiles, self.low, self.high)

    @cached_property
    def quadrature(self) -> QuadratureRule:
        """A composite Gauss-Legendre rule in logit x.

        Ratios of incomplete Beta functions would lose a narrow distribution's variance to
        cancellation. In logit x the density is smooth and log-concave, so panels that double in
        width away from its mode are exact to rounding.
        """
        a = np.asarray(self.a, float)[..., None]
        b = np.asarray(self.b, float)[..., None]
        low, high = special.logit([self.low, self.high])
        mode = np.clip(np.log(a / b), low, high)
        x_at_mode = special.expit(mode)
        complement = special.expit(-mode)
        slope = np.abs(a * complement - b * x_at_mode)
        scale = 1 / (1 + slope + np.sqrt((a + b) * x_at_mode * complement))
        decay_rate = np.minimum(np.minimum(a, b), 1)
        tail_length = np.max(QUADRATURE_TAIL_NATS / decay_rate, initial=QUADRATURE_TAIL_NATS)
        distances = 2.0 ** np.arange(int(np.log2(tail_length)) + 3)
        edges = scale * np.concatenate([-distances[::-1], [0], distances])
        edges = np.clip(edges, low - mode, high - mode)
        half_widths = np.diff(edges)[..., None] / 2
        offsets = edges[..., :-1, None] + half_widths * (LEGENDRE_NODES + 1)
        offsets = offsets.reshape(*mode.shape[:-1], -1)
        # log((1 − x_at_mode) / (1 − x)), in a form without cancellation near the mode.
        small_offsets = np.clip(offsets, -1, 1)
        log_ratio = np.where(
            offsets == small_offsets,
            np.log1p(x_at_mode * np.expm1(small_offsets)),
            special.log_expit(-mode) - special.log_expit(-mode - offsets),
        )
        relative_density = np.exp(a * offsets - (a + b) * log_ratio)
        weights = (half_widths * LEGENDRE_WEIGHTS).reshape(offsets.shape) * relative_density
        return QuadratureRule(mode + offsets, weights / weights.sum(axis=-1, keepdims=True))

    def compute_raw_moments(self, centre: float) -> np.ndarray:
        """Compute E[(x − centre)^p] for p = 1..4, stacked on the first axis."""
        rule = self.quadrature
        deviations = special.expit(rule.logits) - centre
        return np.array([(rule.weights * deviations**power).sum(axis=-1) for power in range(1, 5)])

    def mean(self) -> np.ndarray:
        if not self.is_truncated:
            return np.asarray(self.a / (self.a + self.b))
        rule = self.quadrature
        return (rule.weights * special.expit(rule.logits)).sum(axis=-1)

    def to_uniform(self) -> TruncatedBeta:
        """Return the uniform distribution on the same interval."""
        return TruncatedBeta(1.0, 1.0, self.low, self.high)

    def find_mode(self) -> Mode:
        """Maximize the density over the closed interval. Requires scalar `a` and `b`."""
        ones = float(self.a) - 1
        zeros = float(self.b) - 1
        if ones == zeros == 0:
            return Mode((self.low + self.high) / 2, "a plateau: every allowed value is as good")
        if min(ones, zeros) > 0 and self.low < ones / (ones + zeros) < self.high:
            return Mode(ones / (ones + zeros), "")
        endpoints = np.array([self.low, self.high])
        log_densities = special.xlogy(ones, endpoints) + special.xlog1py(zeros, -endpoints)
        note = "on the boundary"
        if log_densities.max() == np.inf:
            note += ", where the density is unbounded"
        if log_densities[0] == log_densities[1]:
            note += ", and the other end is as high"
        return Mode(float(endpoints[log_densities.argmax()]), note)

    def compute_expected_log_likelihood(self, ones: ArrayLike, zeros: ArrayLike) -> np.ndarray:
        """Compute E[ones·log x + zeros·log(1 − x)]."""
        rule = self.quadrature
        mean_log_x = (rule.weights * special.log_expit(rule.logits)).sum(axis=-1)
        mean_log_complement = (rule.weights * special.log_expit(-rule.logits)).sum(axis=-1)
        return np.multiply(ones, mean_log_x) + np.multiply(zeros, mean_log_complement)


@dataclass(frozen=True)
class PointMass:
    """A probability fixed at `value`, with the interface of `TruncatedBeta`."""

    value: float

    def __str__(self) -> str:
        return f"fixed at {self.value:g}"

    def condition_on_counts(self, ones: ArrayLike, zeros: ArrayLike) -> PointMass:
        return self

    def compute_log_marginal(self, ones: ArrayLike, zeros: ArrayLike) -> np.ndarray:
        return special.xlogy(ones, self.value) + special.xlog1py(zeros, -self.value)

    compute_expected_log_likelihood = compute_log_marginal

    def to_uniform(self) -> PointMass:
        return self

    def find_mode(self) -> Mode:
        return Mode(self.value, "fixed by the model")

    def cdf(self, x: ArrayLike) -> np.ndarray:
        return np.greater_equal(x, self.value).astype(float)

    def pdf(self, x: ArrayLike) -> np.ndarray:
        raise InputError(f"a probability {self} has no density")

    def ppf(self, probability: ArrayLike) -> np.ndarray:
        return np.full(np.shape(probability), self.value)

    def compute_raw_moments(self, centre: float) -> np.ndarray:
        return (self.value - centre) ** np.arange(1, 5)

    def mean(self) -> np.ndarray:
        return np.asarray(self.value)


type BetaOrPointMass = TruncatedBeta | PointMass
"""The distribution of a Bernoulli parameter: a coin's bias, or a label noise rate."""


def create_bias_prior(alpha: Any, beta: Any, between: Any, bias: Any) -> BetaOrPointMass:
    """Validate a coin's arguments; return Beta(alpha, beta) on `between`, or the fixed `bias`."""
    alpha = validate_range("alpha", alpha, *PARAMETER_RANGE)
    beta = validate_range("beta", beta, *PARAMETER_RANGE)
    low, high = (validate_real("between", value) for value in validate_pair("between", between))
    if not 0 <= low < high <= 1:
        raise InputError(f"between must be (low, high) with 0 ≤ low < high ≤ 1, not {between}")
    if bias is None:
        return TruncatedBeta(alpha, beta, low, high)
    if (alpha, beta, low, high) != (1, 1, 0, 1):
        raise InputError(
            f"a fixed bias has no prior: pass either bias={bias}, or alpha, beta and between"
        )
    if not 0 < validate_real("bias", bias) < 1:
        raise InputError(f"bias must lie strictly between 0 and 1, not {bias}")
    return PointMass(float(bias))
