"""A zero-mean Gaussian restricted to the positive orthant: its mass, and independent draws.

Coordinates are drawn sequentially from truncated normals, with Botev's (2017) minimax exponential
tilting. That reduces the weights' variance for quasi-Monte Carlo, and bounds them for rejection.
"""

import numpy as np
from scipy import optimize
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax
from scipy.stats import qmc

from bayeszoo.inference.errors import NoExactAnswerError
from bayeszoo.inference.numerics.probit import evaluate_log_probit
from bayeszoo.inference.sampling.importance import WeightedSample

REPLICATE_COUNT = 16  # independently scrambled Sobol sets, whose variance gives the error
POINTS_PER_REPLICATE = 2**13
MIN_ACCEPTANCE = 1e-3  # rejection sampling is too slow at lower rates
MAX_SADDLE_GRADIENT = 1e-7  # the bound on the weights is valid only at the saddle point
MIN_UNIFORM = 1e-12  # the Sobol lattice includes 0, which would map to the boundary


class Orthant:
    """Normal(0, `covariance`) restricted to the points whose coordinates are all positive.

    Attributes:
        log_mass, error: The log probability of the orthant, and its standard error.
        points, weights: The quadrature nodes and normalized weights of consecutive replicates.
    """

    def __init__(self, covariance: np.ndarray) -> None:
        self.dimension = len(covariance)
        self._factor = np.linalg.cholesky(covariance)
        self._coupling = self._factor / np.diag(self._factor)[:, None] - np.eye(self.dimension)
        saddle = optimize.root(
            self._compute_saddle_gradient, np.zeros(2 * self.dimension), method="lm"
        )
        saddle_point, self._tilt = np.split(saddle.x, 2)
        self._max_log_weight = self._compute_log_weights(saddle_point)

        rng = np.random.default_rng(0)
        replicates = [
            qmc.Sobol(self.dimension, rng=rng).random(POINTS_PER_REPLICATE)
            for _ in range(REPLICATE_COUNT)
        ]
        self.points, log_weights = self._propose_points(np.concatenate(replicates))
        self.weights = softmax(log_weights)
        self.log_mass = float(logsumexp(log_weights) - np.log(len(log_weights)))
        self.error = self.estimate_standard_error(np.ones(len(self.weights)))

        acceptance = np.exp(self.log_mass - self._max_log_weight)
        saddle_gradient = np.abs(saddle.fun).max()
        if not (saddle_gradient < MAX_SADDLE_GRADIENT and acceptance > MIN_ACCEPTANCE):
            raise NoExactAnswerError(
                f"minimax tilting failed for the orthant probability (acceptance rate "
                f"{acceptance:.2g}, gradient {saddle_gradient:.2g}); lower the amplitude"
            )

    def estimate_standard_error(self, values: np.ndarray) -> float:
        """Return the standard error of `weights` @ `values`, from its variance over replicates."""
        replicate_sums = (self.weights * values).reshape(REPLICATE_COUNT, -1).sum(axis=1)
        return float(replicate_sums.std(ddof=1) * np.sqrt(REPLICATE_COUNT))

    def _compute_saddle_gradient(self, point_and_tilt: np.ndarray) -> np.ndarray:
        """Return the log weight's gradient by the whitened point and by the tilt.

        The log weight is concave in the point, so a root of this function maximizes it.
        """
        point, tilt = np.split(point_and_tilt, 2)
        mills_ratios = evaluate_log_probit(tilt + self._coupling @ point).gradients
        return np.append(mills_ratios @ self._coupling - tilt, tilt - point + mills_ratios)

    def _compute_log_weights(self, whitened: np.ndarray) -> np.ndarray:
        """Return log(Gaussian density / proposal density) at the `whitened` points."""
        log_truncated_masses = log_ndtr(self._tilt + whitened @ self._coupling.T)
        return np.sum(self._tilt * (self._tilt / 2 - whitened) + log_truncated_masses, axis=-1)

    def _propose_points(self, uniforms: np.ndarray) -> WeightedSample:
        """Map `uniforms`, of shape (count, dimension), into the orthant by inverse CDFs."""
        whitened = np.zeros_like(uniforms)
        log_survivals = np.log1p(-np.maximum(uniforms, MIN_UNIFORM))
        for index, tilt in enumerate(self._tilt):
            log_truncated_mass = log_ndtr(tilt + whitened @ self._coupling[index])
            whitened[:, index] = tilt - ndtri_exp(log_truncated_mass + log_survivals[:, index])
        return WeightedSample(whitened @ self._factor.T, self._compute_log_weights(whitened))

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` independent points by rejection sampling."""
        accepted: list[np.ndarray] = []
        while sum(map(len, accepted)) < count:
            proposal = self._propose_points(rng.random((POINTS_PER_REPLICATE, self.dimension)))
            log_acceptance = proposal.log_weights - self._max_log_weight
            is_accepted = log_acceptance > -rng.exponential(size=POINTS_PER_REPLICATE)
            accepted.append(proposal.points[is_accepted])
        return np.concatenate(accepted)[:count]
