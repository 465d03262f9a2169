"""Independence Metropolis in a few dimensions, for a likelihood that is costly to evaluate.

The prior is standard normal. It is a defensive component of the proposal, which bounds the weights.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

from bayeszoo.inference.numerics.batches import estimate_hessian
from bayeszoo.inference.sampling.importance import WeightedSample
from bayeszoo.inference.sampling.weights import compute_effective_sample_size
from bayeszoo.inference.utils.progress import track_progress

DEGREES_OF_FREEDOM = 5
PRIOR_WEIGHT = 0.04  # in the proposal, before the moment-matched component is added
MOMENT_MATCHED_WEIGHT = 0.6
MIN_MODE_WEIGHT = 0.03  # allows for a Laplace approximation that underestimates a mode's mass
MIN_MODE_MASS = 1e-8  # a mode with a smaller fraction of the mass does not get that minimum
MIN_MODE_DISTANCE = 0.1  # prior sds; closer optima are the same mode
MIN_PRECISION = 0.5  # the Hessian's eigenvalues are clipped to half the prior's precision
MIN_EFFECTIVE_SIZE_PER_DIMENSION = 5  # of the pilot sample, to estimate a covariance from it
MAX_COORDINATE = 12.0  # prior sds; bounds the mode search
FINITE_DIFFERENCE_STEP = 1e-2  # prior sds; for the Hessian
OPTIMIZER_OPTIONS = {"eps": 1e-5, "ftol": 1e-7, "maxfun": 200}
PROPOSALS_PER_BLOCK = 200


class LikelihoodEvaluation(Protocol):
    """The result of evaluating the likelihood, which may carry factorizations for later use."""

    log_likelihood: float


class ChainState[Evaluation](NamedTuple):
    """A point of the chain, and the evaluation of the likelihood there."""

    point: np.ndarray
    evaluation: Evaluation


class IndependenceSampler[Evaluation: LikelihoodEvaluation]:
    """Proposes from the prior, Student's t at each mode, and a t fitted to a pilot sample.

    Args:
        evaluate_likelihood: Evaluates the likelihood at one point.
        initial_points: The starts of the mode search, of shape (count, dimension).
        pilot_size: The number of points in the pilot importance sample.
    """

    def __init__(
        self,
        evaluate_likelihood: Callable[[np.ndarray], Evaluation],
        initial_points: np.ndarray,
        pilot_size: int,
    ) -> None:
        self.evaluate_likelihood = evaluate_likelihood
        self.dimension = initial_points.shape[1]
        self._fit_mode_components(initial_points)
        self._add_moment_matched_component(pilot_size)

    def _fit_mode_components(self, initial_points: np.ndarray) -> None:
        """Set the proposal to the prior, followed by a t at each mode from `initial_points`."""
        bounds = [(-MAX_COORDINATE, MAX_COORDINATE)] * self.dimension
        modes: list[Any] = []
        log_masses = []
        for start in track_progress(initial_points, "Finding the modes", len(initial_points)):
            optimum = optimize.minimize(
                self._compute_loss, start, bounds=bounds, options=OPTIMIZER_OPTIONS
            )
            if any(np.abs(optimum.x - mode.loc).max() < MIN_MODE_DISTANCE for mode in modes):
                continue
            component = _create_student_t(optimum.x, self._estimate_covariance(optimum.x))
            modes.append(component)
            log_masses.append(-optimum.fun - component.logpdf(optimum.x))
        masses = softmax(log_masses)
        masses = np.maximum(masses, MIN_MODE_WEIGHT * (masses > MIN_MODE_MASS))
        self.components = [stats.multivariate_normal(np.zeros(self.dimension)), *modes]
        self.component_weights = np.append(PRIOR_WEIGHT, (1 - PRIOR_WEIGHT) * masses / masses.sum())

    def _add_moment_matched_component(self, pilot_size: int) -> None:
        """Add a t with the moments of a pilot sample, if its effective size is sufficient."""
        pilot = self.sample_weighted_points(pilot_size, np.random.default_rng(0))
        weights = softmax(pilot.log_weights)
        effective_size = compute_effective_sample_size(weights)
        if effective_size > MIN_EFFECTIVE_SIZE_PER_DIMENSION * self.dimension:
            covariance = np.cov(pilot.points.T, aweights=weights)
            self.components.append(_create_student_t(weights @ pilot.points, covariance))
            self.component_weights = np.append(
                (1 - MOMENT_MATCHED_WEIGHT) * self.component_weights, MOMENT_MATCHED_WEIGHT
            )

    def _compute_loss(self, point: np.ndarray) -> float:
        """Return the negative log posterior density at `point`, up to a constant."""
        return point @ point / 2 - self.evaluate_likelihood(point).log_likelihood

    def _estimate_covariance(self, mode: np.ndarray) -> np.ndarray:
        """Return the covariance of the Laplace approximation at `mode`, by finite differences."""
        step = FINITE_DIFFERENCE_STEP
        compute_gradient = partial(optimize.approx_fprime, f=self._compute_loss, epsilon=step)
        # The offset centres the forward differences on the mode.
        hessian = estimate_hessian(compute_gradient, mode - step / 2, step / 2)
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        return eigenvectors / np.maximum(eigenvalues, MIN_PRECISION) @ eigenvectors.T

    def _propose_points(self, count: int, rng: np.random.Generator) -> WeightedSample:
        """Draw `count` points, with log weights log(prior density / proposal density)."""
        candidates = np.array(
            [component.rvs(count, rng).reshape(count, -1) for component in self.components]
        )
        component_indices = rng.choice(len(candidates), count, p=self.component_weights)
        points = candidates[component_indices, np.arange(count)]
        log_densities = np.array([component.logpdf(points) for component in self.components])
        log_prior = log_densities[0]
        log_proposal = logsumexp(log_densities, axis=0, b=self.component_weights[:, None])
        return WeightedSample(points, log_prior - log_proposal)

    def sample_weighted_points(self, count: int, rng: np.random.Generator) -> WeightedSample:
        """Draw an importance sample of `count` points, whose mean weight estimates the evidence."""
        proposal = self._propose_points(count, rng)
        log_likelihoods = [
            self.evaluate_likelihood(point).log_likelihood
            for point in track_progress(proposal.points, "Evaluating proposals", count)
        ]
        return WeightedSample(proposal.points, proposal.log_weights + log_likelihoods)

    def iterate_chain(self, rng: np.random.Generator) -> Iterator[ChainState[Evaluation]]:
        """Yield the state after each Metropolis update."""
        current_log_weight = -np.inf
        while True:
            proposal = self._propose_points(PROPOSALS_PER_BLOCK, rng)
            for point, log_prior_ratio in zip(proposal.points, proposal.log_weights, strict=True):
                evaluation = self.evaluate_likelihood(point)
                log_weight = log_prior_ratio + evaluation.log_likelihood
                if log_weight > current_log_weight - rng.exponential():
                    current = ChainState(point, evaluation)
                    current_log_weight = log_weight
                yield current


def _create_student_t(location: np.ndarray, scale_matrix: np.ndarray) -> Any:
    return stats.multivariate_t(location, scale_matrix, df=DEGREES_OF_FREEDOM)
