"""An update of the large clusters by HMC and birth-death moves, with their labels marginalized.

Under Gibbs sweeps, the sizes of overlapping clusters follow a random walk, which slows as rows are
added. This update augments each cluster with a mass ~ Gamma(size + δ) and a component from its
posterior. It alternates HMC on these with births and deaths of small components, and then
resamples the labels.

A component is a lower triangular transform A, with A·(1, x) = (1, standardized residuals). A step
multiplies A by a matrix near the identity, which preserves the group's Haar measure and needs no
tuning: in the component's coordinates, the curvature in any direction is at most about its mass.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from bayeszoo.inference.families.mixture.components import (
    ComponentDistribution,
    get_diagonals,
    get_statistic_indices,
)
from bayeszoo.inference.families.mixture.density import (
    MIN_LOG_RATIO,
    Softmax,
    compute_softmax,
    pack_coefficients,
    sample_categorical,
)
from bayeszoo.inference.families.mixture.sampler.leapfrog import (
    BATCH_SIZE,
    HmcPrior,
    integrate_leapfrog,
)

MIN_MASS = 10.0
"""In points. Clusters with less mass are not updated, and trajectories reflect at this mass."""
BASE_STEP_SIZE = 2.0
"""The leapfrog step size, before it is divided by the fourth root of the parameter count."""
BIRTH_DEATH_ATTEMPTS = 8
MAX_CHUNK_ELEMENTS = 10**5
"""Statistics in one call of the marginal likelihood, which bounds the memory."""


class _ActiveComponents(NamedTuple):
    """The components that are updated, along the first axis.

    `binary_coefficients` are those of the statistics in the log probability of the binary columns.
    """

    transforms: np.ndarray
    masses: np.ndarray
    binary_coefficients: np.ndarray

    @classmethod
    def from_posterior(
        cls, posterior: ComponentDistribution, masses: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Sample one component for each of `masses` from `posterior`."""
        size = posterior.dimension + 1
        transforms = np.zeros((len(masses), size, size))
        transforms[:, 0, 0] = 1
        transforms[:, 1:, 1:] = posterior.sample_precision_factors(rng)
        transforms[:, 1:, 0] = rng.normal(
            -np.einsum("kij,kj->ki", transforms[:, 1:, 1:], posterior.centre),
            posterior.shrinkage[:, None] ** -0.5,
        )
        probabilities = rng.beta(posterior.one_counts, posterior.zero_counts)
        gaussian_padding = np.zeros((len(masses), size * (size + 1) // 2))
        coefficients = np.hstack([gaussian_padding, np.log(probabilities / (1 - probabilities))])
        coefficients[:, 0] = np.log1p(-probabilities).sum(axis=1)
        return cls(transforms, masses, coefficients)

    def select_components(self, indices: np.ndarray | list[int]) -> _ActiveComponents:
        """A copy with the components at `indices`, which may also be a mask."""
        return _ActiveComponents(*(array[indices] for array in self))

    def compute_coefficients(self) -> np.ndarray:
        """The coefficients of a point's statistics in log(mass × density), for each component."""
        residual_maps = self.transforms[:, 1:]
        coefficients = self.binary_coefficients.copy()
        intercepts = np.log(self.masses) + np.log(get_diagonals(self.transforms)).sum(axis=1)
        intercepts -= residual_maps.shape[1] * np.log(2 * np.pi) / 2
        quadratic_forms = residual_maps.mT @ residual_maps
        gaussian = pack_coefficients(intercepts, quadratic_forms, coefficients[:, :0])
        coefficients[:, : gaussian.shape[1]] += gaussian
        return coefficients


class HmcUpdate:
    """The update, for one chain.

    `points` has the statistics of each point. `component_concentration` is δ, and
    `log_new_cluster_weights` is as in `CollapsedPrior`.
    """

    def __init__(
        self,
        points: np.ndarray,
        prior: ComponentDistribution,
        component_concentration: float,
        log_new_cluster_weights: np.ndarray,
        min_mass: float = MIN_MASS,
    ) -> None:
        self.prior = prior
        self.log_new_cluster_weights = log_new_cluster_weights
        self.all_points = points.T.copy()
        chunks = np.array_split(points, 1 + points.size // MAX_CHUNK_ELEMENTS)
        self.all_log_marginals = np.concatenate([prior.compute_log_marginal(c) for c in chunks])
        # A birth with much more mass would be rejected unless other masses decreased first.
        self.max_birth_mass = min_mass + 2 * len(points) ** 0.5

        free_entries = np.zeros((prior.dimension + 1, prior.dimension + 1))
        free_entries[1:, 0] = 1
        free_entries[1:, 1:] = np.tril(prior.sparsity_pattern)
        prior_exponents = np.append(0, prior.degrees_of_freedom - prior.bartlett_offsets - 1)
        haar_exponents = free_entries.sum(axis=1)
        statistic_indices = get_statistic_indices(prior.dimension)
        self.hmc_prior = HmcPrior(
            statistic_indices=statistic_indices,
            moment_matrix=prior.statistics[statistic_indices],
            free_entries=free_entries,
            diagonal_exponents=prior_exponents + haar_exponents,
            pseudo_counts=np.append(
                prior.shrinkage, np.full(prior.dimension, prior.degrees_of_freedom)
            ),
            component_concentration=component_concentration,
            min_mass=min_mass,
        )

    def update_labels(
        self,
        statistics: np.ndarray,
        labels: np.ndarray,
        trajectory_count: int,
        step_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Update `labels` in place, given the clusters' `statistics`."""
        masses = rng.gamma(statistics[:, 0] + self.hmc_prior.component_concentration)
        is_active = masses > self.hmc_prior.min_mass
        if not is_active.any():
            return
        point_mask = is_active[labels]
        inactive_count = int(np.sum(~is_active))
        self._select_points(point_mask)
        posterior = self.prior.compute_posterior(statistics[is_active])
        self._set_components(_ActiveComponents.from_posterior(posterior, masses[is_active], rng))
        # The sequence of moves is a palindrome, so it is reversible and may be rejected below.
        self._run_birth_death_moves(inactive_count, rng)
        for _ in range(trajectory_count):
            if len(self.components.masses) > 1:
                self._run_trajectory(step_count, rng)
            self._run_birth_death_moves(inactive_count, rng)
        responsibilities = self._evaluate_components(self.components).responsibilities
        new_labels = sample_categorical(responsibilities.T, rng.random(len(self.log_marginals)))
        if np.bincount(new_labels, minlength=len(self.components.masses)).all():
            labels[:] = np.cumsum(~is_active)[labels] - 1
            labels[point_mask] = inactive_count + new_labels

    def _select_points(self, point_mask: np.ndarray) -> None:
        """Store the points of the active clusters, also as padded single-precision batches."""
        self.points = self.all_points.compress(point_mask, axis=1)
        self.log_marginals = self.all_log_marginals[point_mask]
        width, point_count = self.points.shape
        batch_count = -(-point_count // BATCH_SIZE)
        padded = np.zeros((width, batch_count * BATCH_SIZE), np.float32)
        padded[:, :point_count] = self.points
        self.batches = padded.reshape(width, -1, BATCH_SIZE).swapaxes(0, 1).copy()

    def _evaluate_components(self, components: _ActiveComponents) -> Softmax:
        """P(component | point), with each point's log intensity, log Σ mass × density."""
        return compute_softmax(components.compute_coefficients() @ self.points)

    def _set_components(self, components: _ActiveComponents) -> None:
        self.components = components
        self.log_intensities = self._evaluate_components(components).log_sum

    def _compute_log_prior(self, components: _ActiveComponents) -> float:
        """The log prior density of the transforms and of 2√mass, which has constant curvature."""
        prior = self.hmc_prior
        transforms = components.transforms
        masses = components.masses
        transform_term = np.sum(prior.diagonal_exponents * np.log(get_diagonals(transforms)))
        transform_term -= np.sum(transforms @ prior.moment_matrix * transforms) / 2
        mass_term = np.sum((prior.component_concentration - 0.5) * np.log(masses) - masses)
        return float(transform_term + mass_term)

    def _run_trajectory(self, step_count: int, rng: np.random.Generator) -> None:
        """One HMC transition of `step_count` leapfrog steps, with a jittered step size."""
        proposal = _ActiveComponents(*(array.copy() for array in self.components))
        free_entries = self.hmc_prior.free_entries
        parameter_count = len(proposal.masses) * (1 + free_entries.sum())
        step_size = rng.uniform(0.5, 1.2) * BASE_STEP_SIZE * parameter_count**-0.25
        transform_momenta = rng.standard_normal(proposal.transforms.shape) * free_entries
        mass_momenta = rng.standard_normal(len(proposal.masses))

        def compute_log_joint(log_intensities: np.ndarray) -> float:
            """The negative Hamiltonian at the current values of the proposal and the momenta."""
            kinetic_energy = (np.sum(transform_momenta**2) + mass_momenta @ mass_momenta) / 2
            return log_intensities.sum() + self._compute_log_prior(proposal) - kinetic_energy

        initial_log_joint = compute_log_joint(self.log_intensities)
        is_stable = integrate_leapfrog(
            self.hmc_prior,
            self.batches,
            proposal.transforms,
            proposal.masses,
            proposal.binary_coefficients,
            transform_momenta,
            mass_momenta,
            step_size,
            step_count,
        )
        if not is_stable:
            return
        with np.errstate(all="ignore"):  # a negative diagonal entry gives NaN, which is rejected
            log_intensities = self._evaluate_components(proposal).log_sum
            final_log_joint = compute_log_joint(log_intensities)
        if -rng.exponential() < final_log_joint - initial_log_joint:
            self.components = proposal
            self.log_intensities = log_intensities

    def _run_birth_death_moves(self, inactive_count: int, rng: np.random.Generator) -> None:
        """Attempt reversible-jump births and deaths, beside `inactive_count` other clusters.

        A birth proposes a log-uniform mass, and a component from one random point's posterior.
        """
        seed_points = self.points.T[rng.integers(self.points.shape[1], size=BIRTH_DEATH_ATTEMPTS)]
        log_bounds = np.log(self.hmc_prior.min_mass), np.log(self.max_birth_mass)
        masses = np.exp(rng.uniform(*log_bounds, BIRTH_DEATH_ATTEMPTS))
        posterior = self.prior.compute_posterior(seed_points)
        candidates = _ActiveComponents.from_posterior(posterior, masses, rng)
        for index, coefficients in enumerate(candidates.compute_coefficients()):
            removable = np.flatnonzero(self.components.masses < self.max_birth_mass)
            active_count = len(self.components.masses)
            cluster_count = inactive_count + active_count
            if rng.random() < 0.5:
                log_ratio = self._compute_log_birth_ratio(
                    coefficients, masses[index], self.log_intensities, cluster_count
                )
                if -rng.exponential() < log_ratio - np.log(len(removable) + 1):
                    pairs = zip(self.components, candidates.select_components([index]), strict=True)
                    self._set_components(_ActiveComponents(*map(np.concatenate, pairs)))
            elif len(removable) and active_count > 1:
                is_removed = np.arange(active_count) == rng.choice(removable)
                removed = self.components.select_components(is_removed)
                remaining = self.components.select_components(~is_removed)
                log_intensities = self._evaluate_components(remaining).log_sum
                log_ratio = self._compute_log_birth_ratio(
                    removed.compute_coefficients()[0],
                    removed.masses[0],
                    log_intensities,
                    cluster_count - 1,
                )
                if -rng.exponential() < np.log(len(removable)) - log_ratio:
                    self.components = remaining
                    self.log_intensities = log_intensities

    def _compute_log_birth_ratio(
        self, coefficients: np.ndarray, mass: float, log_intensities: np.ndarray, cluster_count: int
    ) -> float:
        """The log posterior ratio for adding a component, minus its log proposal density.

        `log_intensities` and `cluster_count` describe the state without the component.
        """
        new_log_intensities = coefficients @ self.points
        log_ratios = new_log_intensities - log_intensities
        log_likelihood_ratio = np.sum(  # a softplus that neither overflows nor underflows
            np.maximum(log_ratios, 0)
            + np.log1p(np.exp(-np.minimum(np.abs(log_ratios), -MIN_LOG_RATIO)))
        )
        log_terms = new_log_intensities - self.log_marginals
        max_log_term = log_terms.max()
        scaled_terms = np.exp(np.maximum(log_terms - max_log_term, MIN_LOG_RATIO))
        log_proposal = max_log_term + np.log(np.mean(scaled_terms) / mass)
        log_proposal -= np.log(np.log(self.max_birth_mass / self.hmc_prior.min_mass))
        concentration = self.hmc_prior.component_concentration
        log_prior = (
            self.log_new_cluster_weights[cluster_count]
            + concentration * np.log(mass)
            - mass
            - gammaln(1 + concentration)
        )
        return float(log_likelihood_ratio + log_prior - log_proposal)
