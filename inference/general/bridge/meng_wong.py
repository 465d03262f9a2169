"""Bridge sampling (Meng & Wong 1996) between independent chains and randomized Sobol points."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import optimize, special

from bayeszoo.inference.general.bridge.chains import ChainState
from bayeszoo.inference.general.proposals.proposal import Proposal, logsumexp_rows
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.sampling.qmc import SobolNet
from bayeszoo.inference.sampling.weights import compute_effective_sample_size

# Independent randomizations of the Sobol points. Their variance gives the standard error.
REPLICATE_COUNT = 64
# Proposed points that are evaluated at once, to bound memory.
MAX_BATCH_POINTS = 2**13
# Assumed autocorrelation time of the chains. It affects only the variance of the estimate.
AUTOCORRELATION_TIME = 4
# Chains are trapped if, of the draws where posterior / proposal exceeds one of these ratios, more
# than half are still there `TRAPPING_LAG` draws later.
TRAPPING_RATIOS = (8, 64)
TRAPPING_LAG = 4
# On narrow ridges, the mass that the chains miss is a multiple of the trapped fraction.
TRAPPED_ERROR_FACTOR = 2
# A draw with a smaller bridge weight is in a region that the proposal does not reach.
MIN_BRIDGE_WEIGHT = 0.02
# In nats around the median log ratio: the bracket for the root of the bridge equation.
ROOT_BRACKET = 500


@dataclass(frozen=True)
class BridgeSample:
    """The chains' draws or the proposed points. Each array has the axes (replicate, point)."""

    log_ratios: np.ndarray
    log_density: np.ndarray
    log_likelihood: np.ndarray

    @classmethod
    def from_state(
        cls,
        state: ChainState,
        log_proposal: np.ndarray,
        likelihood_mask: np.ndarray,
        replicate_count: int,
    ) -> BridgeSample:
        """Split `state` into `replicate_count` rows. `log_proposal` is flat, in the same order."""
        log_density = state.log_density.ravel()
        log_ratios = np.where(log_density > -np.inf, log_density - log_proposal, -np.inf)
        log_likelihood = state.terms[..., likelihood_mask > 0].sum(axis=-1)
        arrays = (log_ratios, log_density, log_likelihood)
        return cls(*(array.reshape(replicate_count, -1) for array in arrays))


class MeanEstimate(NamedTuple):
    """A sample mean, and the variance of that mean."""

    mean: float
    variance: float


class BridgeWeights(NamedTuple):
    """The optimal bridge function at both samples, scaled to have equal means at the solution."""

    proposed: np.ndarray
    chains: np.ndarray


class PosteriorMean(NamedTuple):
    """A posterior mean, its standard error, and the z-score between the two samples' estimates."""

    mean: float
    error: float
    disagreement: float


def estimate_mean(values: np.ndarray) -> MeanEstimate:
    """Estimate the mean of `values` (replicate, point), where only replicates are independent."""
    replicate_means = values.mean(axis=1)
    variance = replicate_means.var(ddof=1) / len(replicate_means)
    return MeanEstimate(float(replicate_means.mean()), float(variance))


class BridgeEstimate:
    """The log integral of `target`, from the chains' `run` and `count` points of `proposal`.

    Attributes:
        responsibilities: Shape (region, draw). P(region | draw) for the draws of `run`.
        region_log_masses: The importance sampling estimate of each region's log mass.
        max_weight_point: The proposed point with the largest importance weight.
        undefined_fraction: Fraction of the proposed points that are near the draws and have an
            undefined term. `undefined_points` contains one of them, if any.
    """

    def __init__(
        self,
        target: Target,
        proposal: Proposal,
        run: ChainState,
        count: int,
        likelihood_mask: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        component_log_densities = proposal.evaluate_components(np.concatenate(run.points))
        self.responsibilities = proposal.compute_responsibilities(component_log_densities)
        log_proposal = logsumexp_rows(component_log_densities)
        self.chains = BridgeSample.from_state(run, log_proposal, likelihood_mask, len(run.points))
        self._min_chain_log_proposal = np.quantile(log_proposal, 0.001)
        self._sample_proposal(target, proposal, count, likelihood_mask, rng)
        self.log_size_ratio = np.log(run.log_density.size / AUTOCORRELATION_TIME / count)
        self.log_mass = self._solve_log_mass()

        weights = self._compute_weights(self.log_mass)
        numerator = estimate_mean(weights.proposed)
        denominator = estimate_mean(weights.chains)
        relative_variance = (
            numerator.variance / numerator.mean**2 + denominator.variance / denominator.mean**2
        )
        self.sampling_error = float(np.sqrt(relative_variance))
        # All the mass that only the chains reach, as in a funnel, is counted as error.
        unreached_fraction = (weights.chains < MIN_BRIDGE_WEIGHT).mean()
        self.trapped_fraction = self._estimate_trapped_fraction()
        trapped_error = TRAPPED_ERROR_FACTOR * self.trapped_fraction
        self.unseen_error = float(np.hypot(unreached_fraction, trapped_error))
        self.error = float(np.hypot(self.sampling_error, self.unseen_error))

    def _estimate_trapped_fraction(self) -> float:
        """Return the mass fraction where the proposal is too small and chains are trapped, or 0.

        By reversibility, chains enter such a region as slowly as they leave, and undersample it.
        """
        for threshold in self.log_mass + np.log(TRAPPING_RATIOS):
            is_above = self.chains.log_ratios > threshold
            earlier = is_above[:, :-TRAPPING_LAG]
            later = is_above[:, TRAPPING_LAG:]
            if (later & earlier).sum() > earlier.sum() / 2:
                return max(float(is_above.mean()), self._estimate_fraction_above(threshold))
        return 0.0

    def _estimate_fraction_above(self, threshold: float) -> float:
        """Importance sample the mass fraction where log(target / proposal) > `threshold`."""
        log_ratios = self.proposed.log_ratios
        weights = np.exp(log_ratios[log_ratios > threshold] - self.log_mass)
        return float(weights.sum() / log_ratios.size)

    def _sample_proposal(
        self,
        target: Target,
        proposal: Proposal,
        count: int,
        likelihood_mask: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Set `proposed` and its summaries, from random digital shifts of one Sobol net."""
        replicate_size = count // REPLICATE_COUNT
        net = SobolNet(target.size + 1, replicate_size, rng)
        batch_size = int(np.clip(MAX_BATCH_POINTS // replicate_size, 1, REPLICATE_COUNT))
        batches = []
        region_log_sums = []
        max_weight_points = []
        self.undefined_fraction = 0.0
        self.undefined_points = np.empty((0, target.size))
        for _ in range(REPLICATE_COUNT // batch_size):
            uniforms = net.apply_shifts(net.draw_shifts(batch_size, rng))
            points = proposal.transform_uniforms(uniforms)
            state = ChainState.from_points(target, points, differentiate=False)
            component_log_densities = proposal.evaluate_components(points)
            log_proposal = logsumexp_rows(component_log_densities)
            batch = BridgeSample.from_state(state, log_proposal, likelihood_mask, batch_size)
            batches.append(batch)

            log_ratios = batch.log_ratios.ravel()
            responsibilities = proposal.compute_responsibilities(component_log_densities)
            region_log_sums.append(logsumexp_rows((np.log(responsibilities) + log_ratios).T))
            max_weight_points.append(points[log_ratios.argmax()])
            # Overflow in the far tails is expected and harmless.
            is_near_chains = log_proposal > self._min_chain_log_proposal
            is_defined = (state.terms[:, target.weights > 0] < np.inf).all(axis=1)
            is_undefined = is_near_chains & ~is_defined
            self.undefined_fraction += is_undefined.sum() / count
            if is_undefined.any():
                self.undefined_points = points[is_undefined][:1]

        self.proposed = BridgeSample(
            np.concatenate([batch.log_ratios for batch in batches]),
            np.concatenate([batch.log_density for batch in batches]),
            np.concatenate([batch.log_likelihood for batch in batches]),
        )
        self.region_log_masses = logsumexp_rows(np.array(region_log_sums)) - np.log(count)
        best_batch = int(np.argmax([batch.log_ratios.max() for batch in batches]))
        self.max_weight_point = max_weight_points[best_batch]

    def _compute_weights(self, log_mass: float) -> BridgeWeights:
        """Evaluate the optimal bridge function for the trial value `log_mass`."""
        centre = log_mass - self.log_size_ratio
        return BridgeWeights(
            proposed=special.expit(self.proposed.log_ratios - centre) / np.exp(self.log_size_ratio),
            chains=special.expit(centre - self.chains.log_ratios),
        )

    def _solve_log_mass(self) -> float:
        """Solve the bridge equation by Brent's method. Return NaN if no root is bracketed."""

        def compute_residual(log_mass: float) -> float:
            weights = self._compute_weights(log_mass)
            return float(weights.proposed.mean() - weights.chains.mean())

        median = np.median(self.chains.log_ratios)
        lower = median - ROOT_BRACKET
        upper = median + ROOT_BRACKET
        if not compute_residual(lower) > 0 > compute_residual(upper):
            return np.nan
        return float(optimize.brentq(compute_residual, lower, upper, xtol=1e-12))

    def estimate_posterior_mean(
        self, field: Literal["log_density", "log_likelihood"]
    ) -> PosteriorMean:
        """Estimate the posterior mean of `field` of `BridgeSample`.

        Both samples estimate the mean of the bridge function times the field. The chains alone
        estimate the remainder, which comes from where the proposal is too small.
        """
        weights = self._compute_weights(self.log_mass)
        chain_values = getattr(self.chains, field)
        centre = chain_values.mean()
        proposed_deviations = np.where(
            weights.proposed > 1e-200, getattr(self.proposed, field) - centre, 0
        )
        from_proposal = estimate_mean(weights.proposed * proposed_deviations)
        from_chains = estimate_mean(weights.chains * (chain_values - centre))
        remainder = estimate_mean((1 - weights.chains) * (chain_values - centre))
        rounding_error = 1e-9 * (1 + abs(centre))
        difference_error = np.sqrt(from_proposal.variance + from_chains.variance) + rounding_error
        return PosteriorMean(
            mean=centre + from_proposal.mean + remainder.mean,
            error=np.sqrt(from_proposal.variance + remainder.variance),
            disagreement=abs(from_proposal.mean - from_chains.mean) / difference_error,
        )

    @property
    def effective_sample_size(self) -> float:
        """The effective number of proposed points under the bridge weights."""
        weights = self._compute_weights(self.log_mass).proposed
        return float(compute_effective_sample_size(weights))

    @property
    def unvisited_fraction(self) -> float:
        """The mass fraction at log ratios over 2 nats above the maximum that any chain visited."""
        return self._estimate_fraction_above(self.chains.log_ratios.max() + 2)
