"""The proposal of adaptive importance sampling: its initialization and its refits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import integrate, special

from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.importance.newton import LaplaceApproximation
from bayeszoo.inference.general.proposals.fitting import MAX_FIT_DRAWS, fit_region
from bayeszoo.inference.general.proposals.proposal import Component, Proposal, Region
from bayeszoo.inference.general.proposals.sinh_arcsinh import SinhArcsinhTransform
from bayeszoo.inference.sampling.weights import compute_effective_sample_size, resample_systematic

# Weight of the widened copy of each component.
DEFENSIVE_WEIGHT = 0.2
# A region with a smaller effective sample size is not refitted, since the fit would be noise.
MIN_REFIT_SAMPLE_SIZE = 20
# Offsets from the mode, in standard deviations, at which each variable's profile is evaluated.
PROFILE_OFFSETS = np.sinh(np.linspace(-3.3, 3.3, 23))
# In nats relative to the mode. Keeps the interpolation of a profile finite.
MIN_LOG_PROFILE = -1e3


class PooledSample(NamedTuple):
    """Points (point, column) of several importance samples, with positive weights."""

    points: np.ndarray
    log_densities: np.ndarray
    weights: np.ndarray


def build_initial_region(integrand: Integrand, mode: LaplaceApproximation) -> Region:
    """Combine the correlations of `mode` with the skew and tails of each variable's profile."""
    dimension = len(mode.point)
    component = Component(1.0, mode.point, mode.axes)
    if dimension:
        standard_deviations = np.linalg.norm(mode.axes, axis=1)
        correlation_factor = mode.axes / standard_deviations[:, None]
        # Row i moves variable i by one standard deviation, and the others to their regression.
        directions = correlation_factor @ mode.axes.T
        points = np.concatenate(mode.point + PROFILE_OFFSETS[:, None, None] * directions)
        log_ratios = integrand.approximate_log_density(points) - mode.log_density
        log_profiles = np.nan_to_num(log_ratios.reshape(-1, dimension).T, nan=MIN_LOG_PROFILE)
        quantiles = [
            compute_profile_quantiles(profile) for profile in log_profiles.clip(MIN_LOG_PROFILE)
        ]
        transform = SinhArcsinhTransform.from_draws(
            mode.point + standard_deviations * np.transpose(quantiles)
        )
        factor = transform.output_scale[:, None] * correlation_factor
        component = Component(1.0, np.zeros(dimension), factor, transform=transform)
    return Region([component], mode.log_mass, mode.point[None])


def compute_profile_quantiles(log_profile: np.ndarray) -> np.ndarray:
    """Return 500 quantiles of the density whose log is `log_profile` at `PROFILE_OFFSETS`.

    The profile is first made unimodal, in place, since any other mode has a separate region.
    """
    centre = len(log_profile) // 2
    for half in (log_profile[centre:], log_profile[centre::-1]):
        np.minimum.accumulate(half, out=half)
    grid = np.linspace(PROFILE_OFFSETS[0], PROFILE_OFFSETS[-1], 1000)
    densities = np.exp(np.interp(grid, PROFILE_OFFSETS, log_profile))
    cdf = integrate.cumulative_trapezoid(densities, initial=0)
    return np.interp(np.linspace(0.001, 0.999, 500) * cdf[-1], cdf, grid)


def build_defensive_proposal(regions: list[Region]) -> Proposal:
    """Mix `regions` with a widened copy of each component, as a fit is poorest in the tails."""
    dimension = regions[0].draws.shape[1]
    widening = 1 + 1.2 / np.sqrt(dimension + 1)

    def add_defensive_components(region: Region) -> Region:
        components = [
            replace(component, weight=weight * component.weight, factor=scale * component.factor)
            for weight, scale in ((1 - DEFENSIVE_WEIGHT, 1), (DEFENSIVE_WEIGHT, widening))
            for component in region.components
        ]
        return replace(region, components=components)

    return Proposal([add_defensive_components(region) for region in regions])


def refit_regions(
    integrand: Integrand, regions: list[Region], sample: PooledSample, rng: np.random.Generator
) -> list[Region]:
    """Refit each of `regions` to a resample of the points of `sample` that it is responsible for.

    Return `regions` unchanged unless the refit reduces the second moment of the weights.
    """
    order = rng.permutation(len(sample.points))
    points = sample.points[order]
    log_densities = sample.log_densities[order]
    weights = sample.weights[order]
    proposal = Proposal(regions)
    responsibilities = proposal.compute_responsibilities(proposal.evaluate_components(points))

    refitted = []
    for region, region_weights in zip(regions, weights * responsibilities, strict=True):
        total_weight = region_weights.sum()
        effective_sample_size = compute_effective_sample_size(region_weights)
        if effective_sample_size > MIN_REFIT_SAMPLE_SIZE:
            count = min(2 * int(effective_sample_size), MAX_FIT_DRAWS)
            rows = resample_systematic(region_weights, count, offset=0.5)
            zero_gradients = np.zeros((count, points.shape[1]))
            region = fit_region(
                integrand.target, points[rows], log_densities[rows], zero_gradients, region
            )
        refitted.append(replace(region, log_mass=np.log(total_weight + 1e-300)))

    def estimate_log_second_moment(candidate: list[Region]) -> float:
        log_proposal = build_defensive_proposal(candidate).compute_log_density(points)
        return float(special.logsumexp(log_densities - log_proposal, b=weights))

    return min(regions, refitted, key=estimate_log_second_moment)
