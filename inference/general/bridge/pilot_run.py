"""The pilot run of bridge sampling, which chooses the parameterization and detects funnels."""

from dataclasses import dataclass, replace

import numpy as np

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.diagnostics import MAX_SAFE_COORDINATE
from bayeszoo.inference.general.bridge.funnel_search import analyze_funnels
from bayeszoo.inference.general.bridge.funnels import FunnelAnalysis
from bayeszoo.inference.general.bridge.modes import ModeSearch, sample_region
from bayeszoo.inference.general.proposals.fitting import fit_region_to_draws
from bayeszoo.inference.general.proposals.proposal import Region
from bayeszoo.inference.general.space.coordinates import Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.initial_points import (
    InitialPointSampler,
    draw_dispersed_points,
)
from bayeszoo.inference.general.space.laplace import LaplaceWhitening
from bayeszoo.inference.general.space.supplied_draws import MIN_DRAWS
from bayeszoo.inference.general.validation.causes import explain_invalid_density

# Prior draws with an undefined density that are examined for each variable, to bound the cost.
MAX_EXAMINED_DRAWS = 8
# Dispersed points that are tried if the density is zero at PyMC's initial point.
INITIAL_CANDIDATE_COUNT = 8192
# A centred chain undersamples a funnel, so the non-centring is chosen again from the second chain.
NON_CENTRING_ROUNDS = 2


@dataclass(frozen=True)
class PilotRun:
    """`target` in its chosen parameterization, and the `region` fitted to the pilot chain."""

    target: Target
    prior_draws: np.ndarray
    region: Region
    supplied_chains: list[Values]
    funnels: FunnelAnalysis
    rng: np.random.Generator

    def move_to_region(self, region: Region) -> PilotRun:
        """Return a copy with `region` as its pilot, and with the funnels analyzed there."""
        funnels = analyze_funnels(self.target, region.draws, self.prior_draws)
        return replace(self, region=region, funnels=funnels)

    def search_modes(self, whitening: LaplaceWhitening | None) -> ModeSearch:
        """Search in the coordinates of `whitening`, from the pilot, supplied chains and prior."""
        target = self.target
        prior_draws = self.prior_draws
        region = self.region
        if whitening:
            target = replace(target, laplace=whitening)

            def redraw_whitened_columns(points: np.ndarray) -> np.ndarray:
                return np.where(
                    target.whitened_mask, self.rng.standard_normal(points.shape), points
                )

            initial_point = redraw_whitened_columns(region.draws[0])
            prior_draws = redraw_whitened_columns(prior_draws)
            region = sample_region(target, initial_point, self.rng)

        search = ModeSearch(target, self.rng)
        search.add_region_if_new(replace(region))  # a copy, since later rounds modify its mass
        for draws in map(target.encode_values, self.supplied_chains):
            draws = draws[np.isfinite(draws).all(axis=1)]  # whitening fails deep in a funnel
            if len(draws) >= MIN_DRAWS // 2:
                # A new chain comes first, as the supplied one may be stuck or unconverged.
                search.add_region_if_new(sample_region(target, draws[-1], self.rng))
                search.add_region_if_new(fit_region_to_draws(target, draws))
        search.search_from_prior(prior_draws)
        return search


def validate_prior_support(target: Target, prior_draws: np.ndarray) -> None:
    """Raise `EvidenceError` if, in `prior_draws`, parents give a variable invalid parameters.

    The joint prior would then integrate to less than 1.
    """
    density = target.density
    points = target.embed_points(prior_draws)

    def evaluate_terms(batch: np.ndarray) -> np.ndarray:
        return density(batch, target.noncentring, target.weights).terms

    terms = evaluate_terms(points)
    # Overflow in the far tail of a vague prior is not a defect, so such draws are excluded.
    earlier_terms_valid = ~np.isnan(terms).all(axis=1)
    earlier_values_moderate = np.ones(len(prior_draws), dtype=bool)
    for block in target.blocks:
        term_index = density.sources.index(block.rv)
        is_finite = np.isfinite(terms[:, term_index])
        is_invalid = earlier_terms_valid & ~is_finite
        if block.discrete:
            is_invalid &= earlier_values_moderate
        examined_count = MAX_EXAMINED_DRAWS if block.parents else 0
        for row in np.flatnonzero(is_invalid)[:examined_count]:
            # The parents are the cause only if the term is invalid for every value of the block.
            trial_points = np.tile(points[row], (len(points), 1))
            trial_points[:, block.columns] = points[:, block.columns]
            if not np.isfinite(evaluate_terms(trial_points)[:, term_index]).any():
                parent_names = ", ".join(f"'{parent.name}'" for parent in block.parents)
                cause = explain_invalid_density(
                    density, points[row], target.noncentring, density.select_terms([block.rv])
                )
                raise EvidenceError(
                    f"The prior of {parent_names} allows values at which {cause}. Restrict it, as "
                    "with pm.Truncated."
                )
        is_moderate = (abs(points[:, block.columns]) < MAX_SAFE_COORDINATE).all(axis=1)
        earlier_values_moderate &= is_moderate
        earlier_terms_valid &= is_finite & (is_moderate | (block.transform is None))


def choose_initial_point(
    target: Target,
    point_sampler: InitialPointSampler,
    prior_draws: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return PyMC's initial point if its density is positive, or else the best dispersed point."""
    if (values := point_sampler.draw_initial_values(rng)) is not None:
        initial_points = target.encode_values(values)
        if (
            np.isfinite(initial_points).all()
            and target.evaluate_log_density(initial_points)[0] > -np.inf
        ):
            return initial_points[0]
    dispersed_points = draw_dispersed_points(target, prior_draws, INITIAL_CANDIDATE_COUNT, rng)
    candidates = np.vstack([prior_draws, dispersed_points])
    log_densities, _, terms = target.evaluate_points(candidates)
    if log_densities.max() == -np.inf:
        # The point with the fewest invalid terms identifies the cause most specifically.
        invalid_terms = ~np.isfinite(terms) * target.weights
        row = invalid_terms.sum(axis=1).argmin()
        suspect_terms = invalid_terms[row] if invalid_terms[row].any() else np.ones(terms.shape[1])
        cause = explain_invalid_density(
            target.density, target.embed_points(candidates)[row], target.noncentring, suspect_terms
        )
        raise EvidenceError(
            f"The model is impossible wherever it was tried: {cause}. If it is possible somewhere, "
            "give the free variables an initval there."
        )
    return candidates[log_densities.argmax()]


def run_pilot(
    target: Target,
    point_sampler: InitialPointSampler,
    supplied_chains: list[Values],
    rng: np.random.Generator,
) -> PilotRun:
    """Run a pilot chain, non-centre the hierarchies that need it, and detect remaining funnels."""
    prior_draws = point_sampler.draw_prior_points(target, rng)
    validate_prior_support(target, prior_draws)
    if supplied_chains:
        initial_point = target.encode_values(supplied_chains[0])[-1]
    else:
        initial_point = choose_initial_point(target, point_sampler, prior_draws, rng)
    region = sample_region(target, initial_point, rng)

    if target.is_full and any(block.location_scale for block in target.blocks):
        for _ in range(NON_CENTRING_ROUNDS):
            values = target.decode_points(region.draws)
            noncentring = target.density.space.choose_noncentring(values)
            if np.array_equal(noncentring, target.noncentring):
                break
            prior_values = target.decode_points(prior_draws)
            target = target.replace_noncentring(noncentring)
            prior_draws = np.nan_to_num(target.encode_values(prior_values), posinf=0, neginf=0)
            region = sample_region(target, target.encode_values(values)[-1], rng)

    all_draws = np.vstack([region.draws, *map(target.encode_values, supplied_chains)])
    funnels = analyze_funnels(target, all_draws, prior_draws)
    return PilotRun(target, prior_draws, region, supplied_chains, funnels, rng)
