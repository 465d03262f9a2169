"""Detection of funnels and curved dependence, and selection of the variables to whiten.

Chains give no information on a region that they never enter, but the conditional Laplace
approximation of the latent variables can be evaluated there.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayeszoo.inference.general.bridge.funnels import (
    FunnelAnalysis,
    FunnelRegion,
    format_funnel_message,
)
from bayeszoo.inference.general.proposals.components import compute_matrix_power
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.coordinates import Block
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.laplace import ConditionalModes, LaplaceWhitening
from bayeszoo.inference.general.space.newton import HESSIAN_STEP, LaplaceProblem

# Pilot draws at which the conditional approximations are computed.
SUBSAMPLE_SIZE = 16
# In standard deviations of the draws. The range is wide, as the pilot chain may have been stuck.
LINE_OFFSETS = np.sinh(np.linspace(-4.4, 4.4, 21))
# In nats. A funnel region is where a log scale is this far below its typical value.
MIN_LOG_SCALE_DROP = 2.0
# Mass fraction in a funnel region above which it is whitened, and above which it must be.
MIN_FUNNEL_FRACTION = 1e-4
MAX_UNWHITENED_FRACTION = 0.05
# KL divergence, in nats, of a Gaussian that ignores the parents. Above the first, whitening is a
# fallback, and above the second it is required.
MIN_FALLBACK_DIVERGENCE = 0.2
MAX_UNWHITENED_DIVERGENCE = 0.4
# Of the latents' Hessian. Whitening costs several gradient evaluations for each diagonal.
MAX_BANDWIDTH = 32


class Profile(NamedTuple):
    """At some values of the parents: the log mass, and a group's log scales and log volume."""

    log_masses: np.ndarray
    log_scales: np.ndarray
    log_volumes: np.ndarray


class CandidateRank(NamedTuple):
    """Sort key of a candidate. Effects tend to outnumber their scales, and to be unbounded."""

    column_count: int
    is_unbounded: bool
    funnel_fraction: float
    divergence: float


@dataclass(frozen=True)
class PilotSample:
    """Posterior `draws` and `prior_draws` of `target`, both with every column of the model."""

    target: Target
    draws: np.ndarray
    prior_draws: np.ndarray

    @cached_property
    def subsample(self) -> np.ndarray:
        """`SUBSAMPLE_SIZE` evenly spaced draws."""
        return self.draws[np.linspace(0, len(self.draws) - 1, SUBSAMPLE_SIZE).astype(int)]

    @cached_property
    def scales(self) -> np.ndarray:
        """The standard deviation of each column, bounded away from zero."""
        return self.draws.std(axis=0) + 1e-10 * abs(self.draws).mean(axis=0) + 1e-100

    @cached_property
    def hessian_pattern(self) -> np.ndarray:
        """The non-zero pattern of the Hessian in the continuous columns, by finite differences."""
        target = self.target
        dimension = target.density.space.continuous_dimension
        free_columns = target.columns[: target.continuous_dimension]
        pattern = np.zeros((dimension, dimension), dtype=bool)
        for point in self.subsample[:: SUBSAMPLE_SIZE // 2]:
            probes = np.tile(point, (len(free_columns) + 1, 1))
            probes[range(len(free_columns)), free_columns] += (
                HESSIAN_STEP * self.scales[free_columns]
            )
            gradients = target.density(probes, target.noncentring, target.weights).gradient
            differences = abs(gradients[:-1] - gradients[-1]) * self.scales[:dimension]
            pattern[free_columns] |= differences > 1e-9 * HESSIAN_STEP
        return pattern

    def group_blocks(self) -> list[list[Block]]:
        """Group the continuous blocks with the same neighbours, such as separate scalar effects."""
        groups = defaultdict(list)
        for block in self.target.blocks:
            if block.discrete:
                continue
            is_neighbour = self.hessian_pattern[:, block.columns].any(axis=1)
            is_neighbour[block.columns] = False
            groups[is_neighbour.tobytes()].append(block)
        return list(groups.values())

    def get_columns(self, blocks: list[Block]) -> np.ndarray:
        """Return the concatenated column indices of `blocks`."""
        return np.concatenate([np.arange(len(self.scales))[block.columns] for block in blocks])

    def build_whitening(self, blocks: list[Block]) -> LaplaceWhitening:
        """Build the conditional Laplace whitening of `blocks`, ordered for a banded Hessian."""
        target = self.target
        pattern = self.hessian_pattern
        latents = self.get_columns(blocks)
        latent_pattern = pattern[np.ix_(latents, latents)]
        order = reverse_cuthill_mckee(sparse.csr_array(latent_pattern))
        rows, columns = np.nonzero(latent_pattern[np.ix_(order, order)])
        problem = LaplaceProblem(
            noncentring=target.noncentring,
            weights=target.weights,
            continuous_dimension=len(pattern),
            latents=latents[order],
            band=int(abs(rows - columns).max(initial=0)),
            start=np.median(self.draws[:, latents[order]], axis=0),
            scales=self.scales,
        )
        parents = np.setdiff1d(np.flatnonzero(pattern[:, latents].any(axis=1)), latents)
        return LaplaceWhitening(target.density.row_evaluator.callback, problem, parents)


class WhiteningCandidate:
    """A `group` of blocks, to be whitened together with the blocks of the `previous` candidate."""

    def __init__(
        self, pilot: PilotSample, group: list[Block], previous: WhiteningCandidate | None
    ) -> None:
        self.pilot = pilot
        self.group = group
        self.previous = previous
        self.blocks: list[Block] = [*(previous.blocks if previous else []), *group]
        self.whitening = pilot.build_whitening(self.blocks)
        self.columns = pilot.get_columns(group)

    @cached_property
    def conditionals(self) -> ConditionalModes:
        """The conditional Laplace approximations at the pilot's subsample."""
        return self.whitening.find_conditional_modes(self.pilot.subsample)

    @cached_property
    def covariance_divergence(self) -> float:
        """The mean KL divergence, in nats, from using one covariance for all `conditionals`."""
        log_pooled_volume = self.whitening.compute_pooled_log_volume(self.conditionals)
        return log_pooled_volume - self.conditionals.log_volumes.mean()

    @property
    def funnel_fraction(self) -> float:
        """The approximate fraction of the mass in `funnel_region`."""
        return self.funnel_region.mass_fractions.sum()

    def compute_rank(self) -> CandidateRank:
        """Return the key by which candidates are preferred, in descending order."""
        is_unbounded = not any(block.transform for block in self.group)
        return CandidateRank(len(self.columns), is_unbounded, self.funnel_fraction, self.divergence)

    def overlaps_columns(self, columns: np.ndarray) -> bool:
        """Whether any column of the group is in `columns`."""
        return bool(np.isin(self.columns, columns).any())

    def is_beneficial(self) -> bool:
        """Whether whitening the group is feasible, valid and likely to improve the proposal."""
        return (
            self.is_feasible()
            and (self.is_required() or self.divergence > MIN_FALLBACK_DIVERGENCE)
            and self.is_conditionally_unimodal()
        )

    def is_required(self) -> bool:
        """Whether the group has a funnel, or is too far from a Gaussian without whitening."""
        # Whitening costs more with a larger bandwidth, so its threshold is higher.
        max_divergence = MAX_UNWHITENED_DIVERGENCE * (1 + self.whitening.problem.band / 4)
        return self.funnel_fraction > MIN_FUNNEL_FRACTION or self.divergence > max_divergence

    def is_feasible(self) -> bool:
        """Whether the group has parents, and a conditional mode at every subsampled draw."""
        # A top-level parent of whitened blocks has no funnel itself, and remains a parent.
        is_top_level = not any(block.parents for block in self.group)
        if (
            is_top_level
            and self.previous
            and self.overlaps_columns(self.previous.whitening.parents)
        ):
            return False
        return len(self.whitening.parents) > 0 and not np.isnan(self.conditionals.log_volumes).any()

    def is_conditionally_unimodal(self) -> bool:
        """Whether the latents have one conditional mode, and the draws fit its approximation."""
        whitening = self.whitening
        subsample = self.pilot.subsample
        latents = whitening.problem.latents
        mean_square = (
            whitening.whiten_points(subsample, self.conditionals)[:, latents] ** 2
        ).mean()
        restarted = whitening.find_conditional_modes(
            subsample, self.pilot.prior_draws[:SUBSAMPLE_SIZE, latents]
        )
        mode_offsets = whitening.whiten_points(restarted.modes, self.conditionals)[:, latents]
        is_other_mode = (abs(mode_offsets).max(axis=1) > 0.5) & ~np.isnan(restarted.log_volumes)
        return 0.1 < mean_square < 5 and not is_other_mode.any()

    @cached_property
    def divergence(self) -> float:
        """The KL divergence of a joint Gaussian that is due to a varying scale or a curved mode."""
        if self.previous:
            return self.covariance_divergence - self.previous.covariance_divergence
        pilot = self.pilot
        free_columns = pilot.target.columns[: pilot.target.continuous_dimension]
        is_latent = np.isin(free_columns, self.whitening.problem.latents)
        standardized = (pilot.draws / pilot.scales)[:, free_columns]
        correlation = np.cov(standardized.T) + 1e-12 * np.eye(len(free_columns))
        precision = compute_matrix_power(correlation, -1)[np.ix_(is_latent, is_latent)]
        log_scale_sum = np.log(pilot.scales[free_columns[is_latent]]).sum()
        log_gaussian_volume = log_scale_sum - np.linalg.slogdet(precision).logabsdet / 2
        # Skew also makes the draws wider than the Laplace approximation.
        skew_allowance = 0.15 * is_latent.sum()
        excess = log_gaussian_volume - self.conditionals.log_volumes.mean() - skew_allowance
        return max(self.covariance_divergence, excess)

    def compute_profile(self, conditionals: ConditionalModes) -> Profile:
        """Summarize `conditionals`, with the previous candidate's blocks marginalized."""
        modes, factors, log_volumes = conditionals
        target = self.pilot.target
        log_densities = target.density(modes, target.noncentring, target.weights).log_density
        in_group = np.isin(self.whitening.problem.latents, self.columns)
        previous_volumes = (
            self.previous.whitening.find_conditional_modes(modes).log_volumes
            if self.previous
            else 0
        )
        return Profile(
            log_masses=np.where(np.isnan(log_volumes), -np.inf, log_densities + log_volumes),
            log_scales=-np.log(factors[:, in_group, 0]),
            log_volumes=log_volumes - previous_volumes,
        )

    def build_probe_line(self) -> np.ndarray:
        """Return points at `LINE_OFFSETS` along the regression of the parents on the log volume."""
        subsample = self.pilot.subsample
        parents = self.whitening.parents
        log_volumes = self.compute_profile(self.conditionals).log_volumes
        centre = subsample[np.argsort(log_volumes)[SUBSAMPLE_SIZE // 2]]
        direction = np.zeros(len(centre))
        if log_volumes.std() > 1e-3:
            weights = (log_volumes - log_volumes.mean()) / log_volumes.std() / SUBSAMPLE_SIZE
            direction[parents] = weights @ subsample[:, parents]
        return centre + LINE_OFFSETS[:, None] * direction

    @cached_property
    def funnel_region(self) -> FunnelRegion:
        """The points of the probe line at which the group is much narrower than at the mode."""
        points = self.build_probe_line()
        profile = self.compute_profile(self.whitening.find_conditional_modes(points))
        mode_index = profile.log_masses.argmax()
        scale_drops = (profile.log_scales[mode_index] - profile.log_scales).max(axis=1)
        volume_drops = profile.log_volumes[mode_index] - profile.log_volumes
        is_narrow = np.minimum(scale_drops, volume_drops) > MIN_LOG_SCALE_DROP
        spacings = np.gradient(LINE_OFFSETS) / np.sqrt(2 * np.pi)
        fractions = np.exp(profile.log_masses - profile.log_masses[mode_index]) * spacings
        names = ", ".join(f"'{block.name}'" for block in self.group)
        return FunnelRegion(names, self.whitening.parents, points[is_narrow], fractions[is_narrow])


def analyze_funnels(target: Target, draws: np.ndarray, prior_draws: np.ndarray) -> FunnelAnalysis:
    """Greedily select the blocks to whiten, from approximate posterior `draws` and `prior_draws`.

    Raise `NotApplicableError` if a funnel with substantial mass cannot be whitened.
    """
    pilot = PilotSample(target, target.embed_points(draws), target.embed_points(prior_draws))
    groups = pilot.group_blocks()
    regions = []
    selected: WhiteningCandidate | None = None
    while True:
        candidates = [WhiteningCandidate(pilot, group, selected) for group in groups]
        beneficial = [candidate for candidate in candidates if candidate.is_beneficial()]
        beneficial.sort(key=WhiteningCandidate.compute_rank, reverse=True)
        affordable = [
            candidate
            for candidate in beneficial
            if candidate.whitening.problem.band <= MAX_BANDWIDTH
        ]
        required = [candidate for candidate in affordable if candidate.is_required()]
        if not required:
            break
        # A scale also shows the funnel of its effects, but the effects are the ones to whiten.
        selected = next(
            candidate
            for candidate in affordable
            if candidate is required[0] or candidate.overlaps_columns(required[0].whitening.parents)
        )
        groups.remove(selected.group)
        regions.append(selected.funnel_region)
    for candidate in beneficial:
        if candidate.funnel_fraction > MAX_UNWHITENED_FRACTION:
            raise NotApplicableError(format_funnel_message(candidate.funnel_region.variable_names))
        regions.append(candidate.funnel_region)
    return FunnelAnalysis(
        required_whitening=selected.whitening if selected else None,
        fallback_whitening=affordable[0].whitening if affordable else None,
        regions=regions,
    )
