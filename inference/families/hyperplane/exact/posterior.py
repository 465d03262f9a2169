"""The exact posterior of a linear classifier whose likelihood depends only on its error count."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.errors import InputError, NoExactAnswerError
from bayeszoo.inference.families.hyperplane.exact.lines import Lines
from bayeszoo.inference.families.hyperplane.exact.thresholds import Thresholds
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.numerics.beta import BetaOrPointMass

TEST_POINT_COUNT = 5  # points at which the check compares predictions
MIN_RELATIVE_PROBABILITY = 1e-20  # of an error count, relative to the most probable one


class ErrorCountDistribution(NamedTuple):
    """The non-negligible numbers of misclassified rows, and their posterior probabilities."""

    counts: np.ndarray
    probabilities: np.ndarray


class BestBoundary(NamedTuple):
    plane: np.ndarray
    error_count: int


class ExactClassifier(Exact):
    """The posterior, computed from the prior mass of the boundaries with k errors.

    `dropped` is an upper bound on the fraction of the evidence in pruned boundaries.
    `validate_separability` must raise the InputError that explains an evidence of 0.
    """

    def __init__(
        self, model: Model, problem: BoundaryProblem, validate_separability: Callable[[], Any]
    ) -> None:
        self.model = model
        self.problem = problem
        self._validate_separability = validate_separability
        dimension = problem.data.dimension
        if dimension > 2:
            raise NoExactAnswerError(
                f"there is no closed form beyond two features, and this model has {dimension}"
            )
        self._log_likelihood_cache = np.full(model.n + 1, np.nan)
        self.geometry = self._build_geometry(self._get_log_likelihood)
        counts = np.flatnonzero(self.geometry.masses)
        self._attained_counts = counts
        self._log_joint = np.log(self.geometry.masses[counts]) + self._get_log_likelihood(counts)
        self.log_evidence = float(logsumexp(self._log_joint))
        first_pruned = np.arange(self.geometry.max_errors + 1, model.n + 1)[:1]
        log_dropped = self._get_log_likelihood(first_pruned).max(initial=-np.inf)
        self.dropped = float(np.exp(log_dropped - self.log_evidence)) if len(counts) else 0.0

    def _build_geometry(
        self, log_likelihood: Callable[[np.ndarray], np.ndarray]
    ) -> Lines | Thresholds:
        """Partition the boundaries by error count, pruning with `log_likelihood` of a count."""
        problem = self.problem
        points = problem.data.points / problem.radius
        signs = problem.data.signs
        if problem.data.dimension == 2:
            return Lines(points, signs, problem.naive, problem.resolution, log_likelihood)
        return Thresholds(points, signs, problem.resolution)

    def _get_log_likelihood(self, error_counts: np.ndarray) -> np.ndarray:
        """Return the memoized log likelihood of `error_counts`, with ε integrated out."""
        cache = self._log_likelihood_cache
        missing = error_counts[np.isnan(cache[error_counts])]
        if len(missing):
            cache[missing] = self.problem.compute_collapsed_log_likelihood(missing)
        return cache[error_counts]

    def require_posterior(self) -> None:
        """Raise an InputError with the cause if the evidence is 0."""
        if self.log_evidence == -np.inf:
            self._validate_separability()
            raise InputError("the boundaries that separate the classes are within rounding error")

    @cached_property
    def error_counts(self) -> ErrorCountDistribution:
        self.require_posterior()
        weights = np.exp(self._log_joint - self._log_joint.max())
        is_retained = weights > MIN_RELATIVE_PROBABILITY
        weights = weights[is_retained]
        return ErrorCountDistribution(self._attained_counts[is_retained], weights / weights.sum())

    @cached_property
    def density(self) -> np.ndarray:
        """The ratio of posterior to prior density of a boundary, indexed by its error count."""
        counts, probabilities = self.error_counts
        density = np.zeros(self.model.n + 1)
        density[counts] = probabilities / self.geometry.masses[counts]
        return density

    @cached_property
    def _conditional_noise(self) -> BetaOrPointMass:
        """The distribution of ε conditional on each of `error_counts.counts`."""
        return self.problem.condition_noise(self.error_counts.counts)

    @cached_property
    def epsilon(self) -> Moments:
        """Moments of the noise rate, whose posterior is a mixture of truncated Betas."""
        probabilities = self.error_counts.probabilities
        mean = float((probabilities * self._conditional_noise.mean()).sum())
        raw_moments = self._conditional_noise.compute_raw_moments(mean).reshape(4, -1)
        return Moments.from_raw_moments(mean, (raw_moments * probabilities).sum(axis=1))

    def compute_epsilon_cdf(self, values: np.ndarray) -> np.ndarray:
        """Compute the posterior cdf of the noise rate at `values`."""
        conditional_cdfs = self._conditional_noise.cdf(np.asarray(values)[..., None])
        return (conditional_cdfs * self.error_counts.probabilities).sum(axis=-1)

    @cached_property
    def accuracy(self) -> float:
        """The posterior mean of the log likelihood."""
        counts, probabilities = self.error_counts
        noise = self._conditional_noise
        log_likelihoods = noise.compute_expected_log_likelihood(counts, self.model.n - counts)
        return float(probabilities @ log_likelihoods)

    @cached_property
    def _scales(self) -> dict[str, float]:
        """For each scalar of the boundary, the factor from the geometry's units to the model's."""
        names = [f"normal[{name}]" for name in self.problem.data.features]
        return dict.fromkeys(names, 1.0) | {"offset": self.problem.radius}

    @cached_property
    def moments(self) -> dict[str, Moments]:
        # Moments are taken about a pilot sample's mean, to avoid cancellation.
        pilot = self.scalars
        centre = np.array([pilot[name].mean() / scale for name, scale in self._scales.items()])
        raw_moments = self.geometry.compute_raw_moments(self.density, centre)
        moments = {
            name: Moments.from_raw_moments(
                centre[axis] * scale, raw_moments[axis] * scale ** np.arange(1, 5)
            )
            for axis, (name, scale) in enumerate(self._scales.items())
        }
        if "epsilon" in pilot:
            moments["epsilon"] = self.epsilon
        return moments

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Compute the marginal posterior cdf of each scalar named in `points`, at its values."""
        levels = [
            np.asarray(points.get(name, []), float) / scale for name, scale in self._scales.items()
        ]
        boundary_cdfs = self.geometry.compute_cdfs(self.density, levels)
        cdfs = dict(zip(self._scales, boundary_cdfs, strict=True))
        cdfs["epsilon"] = self.compute_epsilon_cdf(points.get("epsilon", np.empty(0)))
        return {name: cdfs[name] for name in points}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Sample `count` independent boundaries, and a noise rate conditional on each."""
        boundaries, error_counts = self.geometry.sample_boundaries(self.density, count, rng)
        epsilon = self.problem.condition_noise(error_counts).ppf(rng.random(count))
        return self.problem.build_draws(boundaries, epsilon)

    def find_best_boundary(self) -> BestBoundary:
        """Return the centre of the largest cell that has the minimum error count."""
        self.require_posterior()
        min_errors = int(self._attained_counts[0])
        plane = self.geometry.find_central_boundary(np.arange(self.model.n + 1) == min_errors)
        return BestBoundary(plane, min_errors)

    def predict(self, X: Any = None) -> np.ndarray:
        """Return the probability of a positive label for each row of `X`, label noise included."""
        return self._predict_scaled(self.problem.data.scale_features(X))

    def _predict_scaled(self, points: np.ndarray) -> np.ndarray:
        """Compute E[ε] + E[(1 − 2ε)·1{positive side}] at the already scaled `points`."""
        weighted_density = self.density.copy()
        weighted_density[self.error_counts.counts] *= 1 - 2 * self._conditional_noise.mean()
        positive_mass = self.geometry.integrate_labels(
            weighted_density, points / self.problem.radius, np.ones(len(points))
        )
        return np.clip(self.epsilon.mean + positive_mass, 0, 1)

    def compute_log_loo(self, rows: np.ndarray) -> np.ndarray:
        """Compute the leave-one-out log predictive probability of each of `rows`.

        Removing a row lowers the error count of exactly the boundaries that misclassify it.
        """
        problem = self.problem
        row_count = self.model.n

        def compute_log_density(error_counts: np.ndarray) -> np.ndarray:
            counts = np.clip(error_counts, 0, row_count - 1)
            log_likelihood = problem.noise.compute_log_marginal(counts, row_count - 1 - counts)
            return log_likelihood - self.log_evidence

        # `self.geometry` may have pruned boundaries that matter with one error removed.
        geometry = self._build_geometry(lambda error_counts: compute_log_density(error_counts - 1))
        counts = np.flatnonzero(geometry.masses)
        points = problem.data.points[rows] / problem.radius
        signs = problem.data.signs[rows]
        evidence_ratio = np.zeros(len(rows))
        for removed_errors, predicted_signs in ((0, signs), (1, -signs)):
            density = np.zeros(row_count + 1)
            density[counts] = np.exp(compute_log_density(counts - removed_errors))
            evidence_ratio += geometry.integrate_labels(density, points, predicted_signs)
        return -np.log(evidence_ratio)

    def build_predictive_expectations(self) -> list[Expectation]:
        """Return predictions at points on posterior boundaries, where their variance is largest."""
        data = self.problem.data
        row_count = self.model.n
        normal = self.draws["normal"][0, :TEST_POINT_COUNT]
        offset = self.draws["offset"][0, :TEST_POINT_COUNT]
        rows = np.linspace(0, row_count - 1, TEST_POINT_COUNT).astype(int)
        points = data.points[rows] if row_count else normal[::-1]
        projected = points + (offset - (points * normal).sum(axis=1))[:, None] * normal
        probabilities = self._predict_scaled(projected).tolist()
        epsilon = self.epsilon
        expectations = []
        for point, probability in zip(projected, probabilities, strict=True):
            # A draw predicts p = ε or 1 − ε, and in both cases p² = ε² + p − ε.
            second_moment = epsilon.sd**2 + epsilon.mean**2 + probability - epsilon.mean
            sd = max(second_moment - probability**2, 0.0) ** 0.5
            coordinates = ", ".join(f"{value:.4g}" for value in point * data.scale + data.centre)
            name = f"P({data.positive} at {coordinates})"
            predict_per_draw = partial(self._predict_per_draw, point)
            expectations.append(Expectation(name, "prediction", predict_per_draw, probability, sd))
        return expectations

    def _predict_per_draw(self, point: np.ndarray, draws: Draws) -> np.ndarray:
        return self.problem.compute_positive_probability(draws, point[None])[..., 0]
