"""Adaptive importance sampling, for a posterior that a small Gaussian mixture approximates."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayeszoo.inference.general.importance.adaptation import (
    build_defensive_proposal,
    build_initial_region,
    refit_regions,
)
from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.importance.newton import LaplaceApproximation
from bayeszoo.inference.general.importance.weighted_sample import (
    WeightedSample,
    draw_weighted_sample,
    pool_samples,
)
from bayeszoo.inference.general.integral import Integral
from bayeszoo.inference.general.proposals.proposal import (
    MIN_MODE_MASS_FRACTION,
    Proposal,
    compute_mass_fractions,
)
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.utils.deadline import check_deadline

MAX_ROUNDS = 9
# Points in the first round, which is the minimum for a fit of the proposal.
MIN_PILOT_POINTS = 256
# Array entries for the first round: a cheaper density gets up to 16 times more points.
PILOT_COST_BUDGET = 1e7
# Points in a round. With fewer the diagnostics are unreliable; the maximum bounds time and memory.
MIN_POINTS = 1024
MAX_POINTS = 2**21
# If the weights still fail in a round of this multiple of the minimum pilot size, sampling stops.
MAX_FAILING_PILOT_MULTIPLE = 64
# The diagnostics of the weights: effective sample size for each point, and Pareto k.
MIN_EFFICIENCY = 0.15
MAX_PARETO_K = 0.6
# A smaller final sample is redrawn at this size when the user asks for posterior draws.
MIN_POSTERIOR_DRAWS = 2048


def iterate_importance_estimates(
    integrand: Integrand,
    modes: list[LaplaceApproximation],
    likelihood_mask: np.ndarray,
    target_error: float,
    rng: np.random.Generator,
) -> Iterator[Integral]:
    """Yield adaptive importance sampling estimates of the log integral of `integrand`.

    The first proposal is built from `modes`, and each round refits it to all earlier samples.
    Stop after `MAX_ROUNDS`, or when `target_error` is unattainable.
    """
    regions = [build_initial_region(integrand, mode) for mode in modes]
    min_count = max(MIN_PILOT_POINTS * len(modes) * integrand.target.size // 4, MIN_PILOT_POINTS)
    affordable_count = min(PILOT_COST_BUDGET / integrand.cost, 16 * MIN_PILOT_POINTS)
    count = 2 ** int(np.log2(max(min_count, affordable_count)))
    samples = []
    for round_index in range(MAX_ROUNDS):
        proposal = build_defensive_proposal(regions)
        sample = draw_weighted_sample(integrand, proposal, count, likelihood_mask, rng)
        samples.append(sample)
        if not sample.efficiency > 0:
            raise NotApplicableError(f"None of {count} proposed points has a finite weight.")

        weights_passed = sample.efficiency > MIN_EFFICIENCY and sample.pareto_k < MAX_PARETO_K
        estimate = Integral.from_replicates(
            "importance sampling",
            sample.log_weights,
            sample.log_likelihoods,
            sample.unsampled_tail_fraction + sample.undefined_fraction,
            integrand.full_target,
            sample.build_chains(rng),
        )
        seed = int(rng.integers(2**63))
        yield replace(
            estimate,
            diagnostics_passed=weights_passed and count >= MIN_POINTS,
            multimodal=bool((compute_mass_fractions(regions) > MIN_MODE_MASS_FRACTION).sum() > 1),
            generate_chains=partial(
                generate_chains, integrand, proposal, sample, likelihood_mask, seed
            ),
        )

        required_count = count * (estimate.error / target_error) ** 2
        is_failing = not weights_passed or required_count > 8 * MAX_POINTS
        if count == MAX_POINTS or (is_failing and count >= MAX_FAILING_PILOT_MULTIPLE * min_count):
            return
        # More points would not reduce this part of the error.
        if round_index > 0 and sample.undefined_fraction > target_error / 2:
            raise NotApplicableError(
                f"The log density is NaN on {sample.undefined_fraction:.2g} of the posterior mass."
            )
        check_deadline(
            f"importance sampling, log evidence {estimate.log_mass:.2f} "
            f"± {estimate.error:.2g} so far"
        )
        if integrand.target.size:
            regions = refit_regions(integrand, regions, pool_samples(samples), rng)
        count = choose_next_count(count, required_count, round_index, weights_passed)


def choose_next_count(
    count: int, required_count: float, round_index: int, weights_passed: bool
) -> int:
    """Multiply `count` by a power of 2 towards `required_count`.

    Growth is slow in early rounds, when a refit may reduce the error more cheaply.
    """
    if round_index == 0:
        max_growth = 2
    elif weights_passed and round_index > 2:
        max_growth = 16
    else:
        max_growth = 4
    growth = np.clip(required_count / count, 2, max_growth)
    return int(np.clip(count * 2 ** np.ceil(np.log2(growth)), MIN_POINTS, MAX_POINTS))


def generate_chains(
    integrand: Integrand,
    proposal: Proposal,
    sample: WeightedSample,
    likelihood_mask: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return posterior chains from `sample`, or from a larger one if it has too few points."""
    rng = np.random.default_rng(seed)
    if sample.log_ratios.size < MIN_POSTERIOR_DRAWS:
        sample = draw_weighted_sample(
            integrand, proposal, MIN_POSTERIOR_DRAWS, likelihood_mask, rng
        )
    return sample.build_chains(rng)
