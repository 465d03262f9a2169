"""A t-test's exact posterior, by quadrature over δ and, at each δ, over log σ.

With d = δ√effective_size and u = √total_squares/σ, the likelihood is proportional to
u^dof · exp(−(1 − ρ²)u²/2 − (d − ρu)²/2), where ρ is the correlation of y with the contrast code.
The integral is computed in log space over the prior's support, so no tail needs a subtraction.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Moments
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.families.anova.contrast import EFFECT_SIZE_BOUNDS, Contrast
from bayeszoo.inference.families.anova.exact.base import ExactLinearPosterior
from bayeszoo.inference.numerics.batches import apply_in_batches

KNOT_STEP = 0.06  # in arcsinh of the standardized d
NODES_PER_INTERVAL = 4  # the Gauss-Legendre order between two knots
MAX_MODE_DISTANCE = 40  # in likelihood widths; the mass beyond is negligible
NOISE_GRID_RANGE = (-4.5, 3.0)  # of s, where log u = mode + width · sinh(s)
NOISE_NODE_COUNT = 64
NOISE_NODE_COUNT_FOR_SAMPLING = 256  # CDF inversion needs a finer grid than integration
REFERENCE_DRAW_COUNT = 2**14


class NoiseGrid(NamedTuple):
    """Nodes in log u, and the log of the likelihood times their spacing; shapes (len(d), nodes)."""

    log_u: np.ndarray
    log_weights: np.ndarray


class ExactContrast(ExactLinearPosterior):
    """The posterior of a t-test. `scale` is that of the Cauchy prior on δ, and 0 is the null."""

    relative_error = 0.003  # of the CDF of log σ; the other quantities are far more accurate

    def __init__(self, model: Model, contrast: Contrast, scale: float, alternative: str) -> None:
        self.model = model
        self.contrast = contrast
        self.scale = scale
        self.rho = contrast.estimate * (contrast.effective_size / contrast.total_squares) ** 0.5
        self.residual_fraction = contrast.residual_squares / contrast.total_squares
        if scale:
            d_scale = scale * contrast.effective_size**0.5
            self.knots = self._build_knots(d_scale, alternative)
            self.d, log_prior_masses = _build_prior_quadrature(self.knots, d_scale, alternative)
        else:
            self.d = np.zeros(1)
            log_prior_masses = np.zeros(1)

        grid = self._build_noise_grid(self.d, NOISE_NODE_COUNT)
        self.log_u = grid.log_u
        log_weights = grid.log_weights + log_prior_masses[:, None]
        log_integral = logsumexp(log_weights)
        self.weights = np.exp(log_weights - log_integral)

        null_grid = self._build_noise_grid(np.zeros(1), NOISE_NODE_COUNT)
        log_bayes_factor = float(log_integral - logsumexp(null_grid.log_weights))
        null_log_evidence = contrast.reference_prior.compute_null_log_evidence(
            contrast.n, contrast.total_squares
        )
        self.log_evidence = null_log_evidence + log_bayes_factor

    def _build_knots(self, d_scale: float, alternative: str) -> np.ndarray:
        """Return sorted knots in d, whose Cauchy prior has the scale `d_scale`.

        They are densest at the likelihood's mode and at 0, where a one-sided posterior
        concentrates if the data have the opposite sign.
        """
        dof = self.contrast.degrees_of_freedom
        mode = self.rho * (dof / self.residual_fraction) ** 0.5
        mode_width = (1 + mode**2 / (2 * dof)) ** 0.5
        origin_width = min(d_scale, 1 / (1 + abs(mode)))
        max_d = abs(mode) + MAX_MODE_DISTANCE * mode_width
        grids = []
        for centre, width in ((mode, mode_width), (0, origin_width)):
            step_count = np.ceil(np.arcsinh(max_d / width) / KNOT_STEP)
            steps = KNOT_STEP * np.arange(-step_count, step_count + 1)
            grids.append(centre + width * np.sinh(steps))
        low, high = EFFECT_SIZE_BOUNDS[alternative]
        return np.unique(np.clip(np.concatenate(grids), max(low, -max_d), min(high, max_d)))

    def _compute_quadratic_term(self, d: np.ndarray, log_u: np.ndarray) -> np.ndarray:
        """Return the likelihood's negated exponent at `d` and `log_u` of shape (len(d), nodes)."""
        u = np.exp(log_u)
        return (self.residual_fraction * u**2 + (d[:, None] - self.rho * u) ** 2) / 2

    def _build_noise_grid(self, d: np.ndarray, node_count: int) -> NoiseGrid:
        """Return `node_count` sinh-spaced nodes about the mode of log u, for each of `d`."""
        dof = self.contrast.degrees_of_freedom
        steps = np.linspace(*NOISE_GRID_RANGE, node_count)
        mode = np.log(dof) / 2 + np.arcsinh(self.rho * d[:, None] / (2 * dof**0.5))
        width = (np.exp(2 * mode) + dof) ** -0.5
        log_u = mode + width * np.sinh(steps)
        log_likelihood = dof * log_u - self._compute_quadratic_term(d, log_u)
        return NoiseGrid(log_u, log_likelihood + np.log(width * np.cosh(steps)))

    def _convert_to_log_sigma(self, log_u: np.ndarray) -> np.ndarray:
        return np.log(self.contrast.total_squares) / 2 - log_u

    @cached_property
    def accuracy(self) -> float:
        """The posterior mean of the log likelihood."""
        n = self.contrast.n
        intercept_count = 1 if self.contrast.is_two_sample else 0
        log_sigma = self._convert_to_log_sigma(self.log_u)
        energies = n * log_sigma + self._compute_quadratic_term(self.d, self.log_u)
        constant = (n * np.log(2 * np.pi) + intercept_count) / 2
        return float(-np.sum(self.weights * energies) - constant)

    @property
    def _delta_nodes(self) -> np.ndarray:
        """The nodes in δ, as a column."""
        return self.d[:, None] / self.contrast.effective_size**0.5

    @cached_property
    def moments(self) -> dict[str, Moments]:
        """The posterior moments of log σ and, except under the null, of δ."""
        nodes = {"delta": self._delta_nodes} if self.scale else {}
        nodes["log_sigma"] = self._convert_to_log_sigma(self.log_u)
        moments = {}
        for name, values in nodes.items():
            mean = float(np.sum(self.weights * values))
            central = [np.sum(self.weights * (values - mean) ** order) for order in range(1, 5)]
            moments[name] = Moments.from_raw_moments(mean, central)
        return moments

    @cached_property
    def _knot_cdf(self) -> np.ndarray:
        """The posterior CDF of d at each knot."""
        interval_masses = self.weights.reshape(len(self.knots) - 1, -1).sum(axis=1)
        return np.append(0, interval_masses.cumsum())

    def _transform_uniforms(self, uniforms: np.ndarray) -> Draws:
        """Map `uniforms`, of shape (count, 3), to (δ, log σ, intercept) by CDF inversion."""
        d = np.zeros(len(uniforms))
        if self.scale:
            d = np.interp(uniforms[:, 0], self._knot_cdf, self.knots)

        def invert_noise_cdf(indices: np.ndarray) -> np.ndarray:
            log_u, log_weights = self._build_noise_grid(d[indices], NOISE_NODE_COUNT_FOR_SAMPLING)
            masses = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
            cdf = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
            return np.array(list(map(np.interp, uniforms[indices, 1], cdf, log_u, strict=True)))

        values_per_draw = 4 * NOISE_NODE_COUNT_FOR_SAMPLING
        log_u = apply_in_batches(invert_noise_cdf, np.arange(len(d)), values_per_draw)
        log_sigma = self._convert_to_log_sigma(log_u)
        draws = {"delta": d / self.contrast.effective_size**0.5} if self.scale else {}
        draws |= self.contrast.compute_intercept_draws(np.exp(log_sigma), ndtri(uniforms[:, 2]))
        return draws | {"log_sigma": log_sigma}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Return `count` independent posterior draws."""
        return self._transform_uniforms(rng.random((count, 3)))

    @cached_property
    def reference(self) -> Draws:
        """Quasi-random posterior draws from a Sobol sequence, for quantiles."""
        from scipy.stats import qmc

        return self._transform_uniforms(qmc.Sobol(3, rng=0).random(REFERENCE_DRAW_COUNT))

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the marginal posterior CDF of each variable at its `points`."""
        probabilities = {}
        for name, values in points.items():
            if name == "delta":
                d = values * self.contrast.effective_size**0.5
                probabilities[name] = np.interp(d, self.knots, self._knot_cdf)
            else:
                probabilities[name] = np.mean(self.reference[name][:, None] <= values, axis=0)
        return probabilities

    @cached_property
    def mean_draw(self) -> Draws:
        sigma = np.exp(self._convert_to_log_sigma(self.log_u))
        means: dict[str, Any] = {
            "intercept": self.contrast.mean,
            "delta": np.sum(self.weights * self._delta_nodes * sigma),
            "log_sigma": 0.0,
        }
        return {name: np.array([means[name]]) for name in self.model.layout.shapes}


def _build_prior_quadrature(
    knots: np.ndarray, d_scale: float, alternative: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Legendre nodes between `knots`, and their log masses under the Cauchy prior."""
    low, high = EFFECT_SIZE_BOUNDS[alternative]
    unit_nodes, unit_weights = np.polynomial.legendre.leggauss(NODES_PER_INTERVAL)
    half_widths = np.diff(knots)[:, None] / 2
    d = knots[:-1, None] + half_widths * (1 + unit_nodes)
    prior_density = d_scale / (d_scale**2 + d**2) / (np.arctan(high) - np.arctan(low))
    return d.ravel(), np.log(half_widths * unit_weights * prior_density).ravel()
