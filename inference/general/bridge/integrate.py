"""Adaptive bridge sampling: search for modes, then sample and refit until the diagnostics pass."""

import numpy as np

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.budget import SamplingBudget
from bayeszoo.inference.general.bridge.chains import ChainEnsemble, ChainState
from bayeszoo.inference.general.bridge.diagnostics import (
    find_failed_diagnostic,
    format_heavy_tail_message,
    validate_density,
)
from bayeszoo.inference.general.bridge.funnels import FunnelAnalysis, format_funnel_message
from bayeszoo.inference.general.bridge.meng_wong import BridgeEstimate
from bayeszoo.inference.general.bridge.modes import ModeSearch
from bayeszoo.inference.general.bridge.pilot_run import PilotRun
from bayeszoo.inference.general.bridge.ridges import RidgeCover, cover_ridges
from bayeszoo.inference.general.integral import Integral
from bayeszoo.inference.general.proposals.fitting import fit_region
from bayeszoo.inference.general.proposals.proposal import Proposal, Region, compute_mass_fractions
from bayeszoo.inference.general.protocol import IntegrationSettings, NotApplicableError
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.utils.deadline import check_deadline

MAX_ROUNDS = 8
# Enough chains to estimate the variance between them, and to visit every region.
MIN_CHAINS = 128
CHAINS_PER_REGION = 8
# Sample sizes at a multiplier of 1: draws in each chain, and proposed points.
BASE_DRAW_COUNT = 16
BASE_PROPOSED_COUNT = 2**15
# Beyond this multiplier only the proposed sample grows, since its points cost less.
MAX_CHAIN_MULTIPLIER = 32
# A region with fewer draws is not refitted, since the fit would be noise.
MIN_REFIT_DRAWS = 100


def run_bridge_sampling(pilot: PilotRun, settings: IntegrationSettings) -> Integral:
    """Estimate the log integral of `pilot.target`, retrying in any fallback coordinates."""
    check_deadline("looking for the posterior's modes")
    search = pilot.search_modes(pilot.funnels.required_whitening)
    if not pilot.funnels.required_whitening and search.main_region is not search.regions[0]:
        # The pilot chain was in a minor mode, and the main mode may have a funnel.
        pilot = pilot.move_to_region(search.main_region)
        if pilot.funnels.required_whitening:
            search = pilot.search_modes(pilot.funnels.required_whitening)
    try:
        return run_rounds(search, pilot.funnels, settings)
    except EvidenceError:
        if not pilot.funnels.fallback_whitening:
            raise
    return run_rounds(pilot.search_modes(pilot.funnels.fallback_whitening), pilot.funnels, settings)


def run_rounds(
    search: ModeSearch, funnels: FunnelAnalysis, settings: IntegrationSettings
) -> Integral:
    """Run rounds of bridge sampling until one is acceptable, or raise `NotApplicableError`.

    To avoid bias, each proposal is fitted to earlier rounds only. The first round only adapts.
    """
    target = search.target
    rng = search.rng
    chains = initialize_chains(search)
    budget = SamplingBudget(settings.target_error)
    has_ridge = False
    for round_index in range(MAX_ROUNDS):
        check_deadline(f"bridge sampling, round {round_index + 1} of at most {MAX_ROUNDS}")
        proposal = Proposal(search.regions, target.axis_weights)
        chain_multiplier = min(budget.sample_size_multiplier, MAX_CHAIN_MULTIPLIER)
        run = chains.sample_draws(
            proposal,
            warmup_count=6 + 2 * chain_multiplier,
            draw_count=BASE_DRAW_COUNT * chain_multiplier,
        )
        if round_index == 0:
            proposed_count = BASE_PROPOSED_COUNT // 8
        else:
            proposed_count = BASE_PROPOSED_COUNT * budget.sample_size_multiplier
        bridge = BridgeEstimate(
            target, proposal, run, proposed_count, settings.likelihood_mask, rng
        )
        failure = find_failed_diagnostic(target, run, bridge)
        if target.continuous_dimension > 0 and bridge.trapped_fraction > budget.preferred_error / 4:
            has_ridge = True
        if round_index == 0:
            chains = adapt_regions(search, chains, run, bridge, None)
            continue

        if not failure:
            validate_density(target, run, bridge)
        draws = np.concatenate(run.points)
        is_last_round = round_index == MAX_ROUNDS - 1
        ridge = cover_ridges(search, draws) if has_ridge else RidgeCover(None, 0.0)
        funnel_fraction = funnels.estimate_missed_fraction(target, draws, rng)
        needs_ridge_round = (
            ridge.region is not None
            and ridge.missed_fraction + bridge.trapped_fraction > budget.preferred_error
            and not is_last_round
        )
        missed_fraction = ridge.missed_fraction + funnel_fraction + bridge.undefined_fraction
        accuracy = bridge.estimate_posterior_mean("log_likelihood")
        estimate = Integral(
            method="bridge sampling",
            log_mass=bridge.log_mass,
            sampling_error=bridge.sampling_error,
            unseen_error=float(np.hypot(bridge.unseen_error, missed_fraction)),
            accuracy=accuracy.mean,
            accuracy_error=accuracy.error,
            target=target,
            points=run.points,
            multimodal=search.is_multimodal,
            diagnostics_passed=not (failure or needs_ridge_round),
        )
        settings.record_estimate(estimate)
        if estimate.diagnostics_passed and budget.accepts_error(estimate.error, is_last_round):
            return estimate

        if ridge.missed_fraction == np.inf:
            validate_density(target, run, bridge)  # an improper tail looks like an unbounded ridge
            failure = format_ridge_message(target)
            break
        if funnel_fraction > budget.max_error and round_index > 1:
            names = ", ".join(funnel.variable_names for funnel in funnels.regions)
            failure = format_funnel_message(names or target.format_block_names())
            break
        exceeds_budget = round_index > 2 and budget.exceeds_budget(estimate.error)
        if budget.is_at_maximum or (
            estimate.diagnostics_passed and (budget.is_exhausted or exceeds_budget)
        ):
            break
        chains = adapt_regions(search, chains, run, bridge, ridge.region)
        if not needs_ridge_round:  # new ridge components may suffice at the same sample size
            budget.increase_sample_size(estimate.error, diagnostics_passed=not failure)

    message = failure or format_budget_message(target, estimate.error, budget.max_error)
    raise NotApplicableError(message, bridge.log_mass if np.isfinite(bridge.log_mass) else None)


def initialize_chains(search: ModeSearch) -> ChainEnsemble:
    """Start chains at stored draws of the regions of `search`, in proportion to their masses."""
    regions = search.regions
    chain_count = max(MIN_CHAINS, CHAINS_PER_REGION * len(regions))
    indices = search.rng.choice(len(regions), chain_count, p=compute_mass_fractions(regions))
    points = np.array([search.rng.choice(regions[index].draws) for index in indices])
    return ChainEnsemble(search.target, points, search.rng)


def adapt_regions(
    search: ModeSearch,
    chains: ChainEnsemble,
    run: ChainState,
    bridge: BridgeEstimate,
    ridge_region: Region | None,
) -> ChainEnsemble:
    """Refit and extend the regions of `search`. Return `chains`, restarted if a mode was added."""
    refit_regions(search.target, search.regions, run, bridge)
    if ridge_region:
        search.append_region(ridge_region)
    previous_region_count = len(search.regions)
    if bridge.unvisited_fraction > bridge.error:
        search.search_from_point(bridge.max_weight_point)
        search.search_label_permutations()
    return initialize_chains(search) if len(search.regions) > previous_region_count else chains


def refit_regions(
    target: Target, regions: list[Region], run: ChainState, bridge: BridgeEstimate
) -> None:
    """Refit `regions` in place to their draws in `run`, and set their masses from `bridge`."""
    draws = np.concatenate(run.points)
    gradients = np.concatenate(run.gradients)
    log_densities = run.log_density.ravel()
    labels = bridge.responsibilities.argmax(axis=0)
    for index, region in enumerate(regions):
        rows = labels == index
        if rows.sum() >= MIN_REFIT_DRAWS and not region.follows_ridge:
            regions[index] = fit_region(
                target, draws[rows], log_densities[rows], gradients[rows], region
            )
        if np.isfinite(bridge.region_log_masses[index]):
            regions[index].log_mass = bridge.region_log_masses[index]
    # Importance sampling underestimates in high dimensions, so only its proportions are used.
    if np.isfinite(bridge.log_mass):
        for region, fraction in zip(regions, compute_mass_fractions(regions), strict=True):
            region.log_mass = bridge.log_mass + np.log(max(fraction, 1e-100))


def format_ridge_message(target: Target) -> str:
    """Return the error message for a ridge that local Gaussian components could not cover."""
    if target.continuous_dimension == 1:  # in one dimension, it can only be a tail
        return format_heavy_tail_message(target.get_column_name(0))
    return (
        f"The posterior of {target.format_block_names()} lies along a thin, curved ridge or "
        "funnel, whose end the chains cannot reach. Reparametrise: make the combination that the "
        "data fix a variable of its own."
    )


def format_budget_message(target: Target, error: float, max_error: float) -> str:
    """Return the error message for a final standard `error` above `max_error`."""
    return (
        f"The integral over {target.format_block_names()} reached an error of {error:.2g} within "
        f"the budget, not {max_error:.2g}. Pass a larger target_error, which also allows more work "
        "than the default, or integrate some variables out."
    )
