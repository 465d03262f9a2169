"""Gradient-based multi-start search for every mode with non-negligible mass."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.general.bridge.chains import ChainEnsemble
from bayeszoo.inference.general.bridge.local_maxima import (
    LocalGaussian,
    generate_label_swaps,
    maximize_density,
    run_gradient_ascent,
)
from bayeszoo.inference.general.bridge.nuts import run_nuts
from bayeszoo.inference.general.proposals.components import fit_integer_table
from bayeszoo.inference.general.proposals.fitting import fit_region, fit_region_to_draws
from bayeszoo.inference.general.proposals.proposal import (
    MIN_MODE_MASS_FRACTION,
    Component,
    Proposal,
    Region,
    compute_mass_fractions,
    compute_total_log_mass,
    logsumexp_rows,
)
from bayeszoo.inference.general.protocol import NotApplicableError
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.initial_points import draw_dispersed_points

# The first batch of starts, of which some are prior draws. Each later batch doubles the total.
INITIAL_START_COUNT = 32
PRIOR_START_COUNT = 16
# Bounds the cost of the search, at one L-BFGS run for each start.
MAX_STARTS = 1024
# In each batch: starts for the cheap gradient ascent, and how many of them go on to L-BFGS.
SCREENED_START_COUNT = 1024
MAX_SCREENED_MAXIMIZATIONS = 8
# Enough for the 5! = 120 label permutations of a five-component mixture.
MAX_REGIONS = 130
# If every mode has this many hits, an undiscovered mode with as large a basin is unlikely.
MIN_HITS_PER_MODE = 8
# A region with a smaller fraction of the mass need not reach `MIN_HITS_PER_MODE`.
MIN_TRACKED_MASS_FRACTION = 1e-4
# In nats. The regions cover a point if log(target / regions) there is below this.
MAX_COVERED_DEFICIT = 2.0
# In nats. A mode is ignored if its log mass is further than this below the largest.
NEGLIGIBLE_LOG_MASS_RATIO = 20.0
# Fraction of the mass near a mode that may be left to the heavy tails of the proposal.
MAX_UNCOVERED_FRACTION = 5e-3
LOCAL_CHAIN_COUNT = 32


class TooManyModesError(NotApplicableError):
    """The posterior has more modes than the search can represent by separate regions."""


class Coverage(NamedTuple):
    """For each point: log(target / regions), and the index of the region of highest density."""

    deficits: np.ndarray
    nearest_regions: np.ndarray


class KnownMode(NamedTuple):
    """A mode that the search has reached, and the index of its region (None if negligible)."""

    gaussian: LocalGaussian
    region_index: int | None


def sample_region(target: Target, initial_point: np.ndarray, rng: np.random.Generator) -> Region:
    """Sample around `initial_point`, and fit a region to the draws.

    NUTS runs first. If it fails, or if there are integer columns, a `ChainEnsemble` follows.
    """
    has_integers = target.continuous_dimension < target.size
    draws = run_nuts(target, initial_point, 250 + 2 * target.continuous_dimension, rng)
    if draws is not None:
        region = fit_region_to_draws(target, draws)
        if not has_integers:
            return region
    else:
        draws = np.tile(initial_point, (LOCAL_CHAIN_COUNT, 1))
        mean = initial_point[: target.continuous_dimension]
        factor = np.diag(0.01 + 0.01 * abs(mean))
        integer_table = fit_integer_table(target, draws, np.ones(len(draws)))
        region = Region([Component(1.0, mean, factor, integer_table)], 0.0, draws)
    chains = ChainEnsemble(target, draws[rng.integers(len(draws), size=LOCAL_CHAIN_COUNT)], rng)
    adaptation_rounds = 3 if has_integers else 8
    for _ in range(adaptation_rounds):
        run = chains.sample_draws(Proposal([region]), warmup_count=6, draw_count=12)
        region = fit_region(
            target,
            np.concatenate(run.points),
            run.log_density.ravel(),
            np.concatenate(run.gradients),
        )
    return region


class ModeSearch:
    """Extends `regions` until they cover every mode that optimization or label swaps reach.

    Regions that are label permutations of each other share an entry of `symmetry_classes`, and
    their hits are counted together.
    """

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target = target
        self.rng = rng
        self.regions: list[Region] = []
        self.symmetry_classes: list[int] = []
        self.hit_counts: Counter[int] = Counter()
        self.modes: list[KnownMode] = []
        self.permuted_region_count = 0

    @property
    def main_region(self) -> Region:
        """The region with the largest mass."""
        return max(self.regions, key=lambda region: region.log_mass)

    @property
    def is_multimodal(self) -> bool:
        """Whether several modes, and several regions, have non-negligible mass."""
        if self.target.continuous_dimension < self.target.size:
            return False  # every configuration of the integers can be a local maximum
        region_count = (compute_mass_fractions(self.regions) > MIN_MODE_MASS_FRACTION).sum()
        log_masses = np.array([mode.gaussian.log_mass for mode in self.modes] or [0])
        mode_count = (log_masses > log_masses.max() + np.log(MIN_MODE_MASS_FRACTION)).sum()
        return bool(region_count > 1 and mode_count > 1)

    def _evaluate_regions(self, points: np.ndarray) -> np.ndarray:
        """Return log(mass · density) of the regions at `points`, with shape (region, point)."""
        return np.array(
            [region.log_mass + region.compute_log_density(points) for region in self.regions]
        )

    def compute_coverage(self, points: np.ndarray) -> Coverage:
        """Compare the regions with the target at `points` (point, column)."""
        region_log_densities = self._evaluate_regions(points)
        deficits = self.target.evaluate_log_density(points) - logsumexp_rows(region_log_densities)
        return Coverage(np.nan_to_num(deficits, nan=-np.inf), region_log_densities.argmax(axis=0))

    def add_region_if_new(self, region: Region, symmetry_class: int | None = None) -> int | None:
        """Append `region` unless the existing regions cover its draws.

        Return the index of the region that represents it, or None if its mass is negligible.
        """
        if self.regions:
            coverage = self.compute_coverage(region.draws)
            if region.log_mass < self.main_region.log_mass - NEGLIGIBLE_LOG_MASS_RATIO:
                return None
            if np.quantile(coverage.deficits, 0.75, method="lower") < MAX_COVERED_DEFICIT:
                return int(np.bincount(coverage.nearest_regions).argmax())
        if len(self.regions) >= MAX_REGIONS:
            raise self._build_mode_count_error(f"more than {MAX_REGIONS} modes")
        return self.append_region(region, symmetry_class)

    def append_region(self, region: Region, symmetry_class: int | None = None) -> int:
        """Append `region`, by default in a new symmetry class, and return its index."""
        index = len(self.regions)
        self.symmetry_classes.append(index if symmetry_class is None else symmetry_class)
        self.regions.append(region)
        return index

    def search_from_prior(self, prior_draws: np.ndarray) -> None:
        """Maximize from batches of dispersed starts, until each mode has `MIN_HITS_PER_MODE`."""

        def generate_starts(count: int) -> np.ndarray:
            return draw_dispersed_points(self.target, prior_draws, count, self.rng)

        dispersed_starts = generate_starts(INITIAL_START_COUNT - PRIOR_START_COUNT)
        starts = np.vstack([prior_draws[:PRIOR_START_COUNT], dispersed_starts])
        total_start_count = 0
        while True:
            previous_region_count = len(self.regions)
            for start in starts:
                region_index = self.search_from_point(start)
                if region_index is not None:
                    self.hit_counts[self.symmetry_classes[region_index]] += 1
            self._screen_starts(generate_starts(SCREENED_START_COUNT))
            self.search_label_permutations()
            total_start_count += len(starts)

            fractions = compute_mass_fractions(self.regions)
            tracked = np.flatnonzero(fractions > MIN_TRACKED_MASS_FRACTION)
            is_stable = (
                len(self.regions) == previous_region_count or tracked.max() < previous_region_count
            )
            has_enough_hits = all(
                self.hit_counts[self.symmetry_classes[index]] >= MIN_HITS_PER_MODE
                for index in tracked
            )
            if is_stable and (has_enough_hits or total_start_count >= MAX_STARTS):
                return
            if total_start_count >= MAX_STARTS:
                raise self._build_mode_count_error(
                    f"new modes even after {total_start_count} starts"
                )
            starts = generate_starts(total_start_count)

    def _screen_starts(self, starts: np.ndarray) -> None:
        """Find small basins: ascend briefly from `starts`, and maximize the best uncovered ones."""
        points = run_gradient_ascent(self.target, starts, self.main_region.main_component)
        points = points[np.argsort(-self.target.evaluate_log_density(points))]
        for _ in range(MAX_SCREENED_MAXIMIZATIONS):
            points = points[self.compute_coverage(points).deficits > MAX_COVERED_DEFICIT]
            if not len(points):
                return
            self.search_from_point(points[0])
            points = points[1:]

    def search_label_permutations(self) -> None:
        """Search from the label swaps of each region, including the regions that this adds."""
        while self.permuted_region_count < len(self.regions):
            region = self.regions[self.permuted_region_count]
            symmetry_class = self.symmetry_classes[self.permuted_region_count]
            self.permuted_region_count += 1
            log_densities = self.target.evaluate_log_density(region.draws)
            swaps = generate_label_swaps(self.target, region.draws[log_densities.argmax()])
            min_log_density = log_densities.max() - 2 * NEGLIGIBLE_LOG_MASS_RATIO
            for point in swaps[self.target.evaluate_log_density(swaps) > min_log_density]:
                if self.compute_coverage(point[None]).deficits[0] > MAX_COVERED_DEFICIT:
                    self.search_from_point(point, symmetry_class)

    def search_from_point(
        self, initial_point: np.ndarray, symmetry_class: int | None = None
    ) -> int | None:
        """Maximize from `initial_point`, and add a region if the mode is not yet covered.

        Return the index of the mode's region, or None if its mass is negligible.
        """
        target = self.target
        main_region = self.main_region
        maximum = maximize_density(target, initial_point, main_region.main_component, self.rng)
        for mode in self.modes:
            if mode.gaussian.is_centred_at(maximum):
                return mode.region_index
        coverage = self.compute_coverage(maximum[None])
        deficit = coverage.deficits[0]
        if deficit == -np.inf:
            return None
        gaussian = LocalGaussian.from_hessian(target, maximum, main_region.main_component, self.rng)
        # The margin grows with the dimension, as does the error of the Laplace approximation.
        if gaussian.log_mass < main_region.log_mass - NEGLIGIBLE_LOG_MASS_RATIO - target.size / 2:
            return None
        if (
            deficit > MAX_COVERED_DEFICIT
            or self._estimate_uncovered_fraction(gaussian) > MAX_UNCOVERED_FRACTION
        ):
            region = sample_region(target, maximum, self.rng)
            region_index = self.add_region_if_new(region, symmetry_class)
        else:
            region_index = int(coverage.nearest_regions[0])
        self.modes.append(KnownMode(gaussian, region_index))
        return region_index

    def _estimate_uncovered_fraction(self, gaussian: LocalGaussian) -> float:
        """Importance sample the fraction of the total mass near `gaussian` that is not covered."""
        deficits = gaussian.log_densities - logsumexp_rows(self._evaluate_regions(gaussian.probes))
        log_ratios = gaussian.log_ratios[deficits > MAX_COVERED_DEFICIT]
        weights = np.exp(log_ratios - compute_total_log_mass(self.regions))
        return float(weights.sum() / len(deficits))

    def _build_mode_count_error(self, description: str) -> TooManyModesError:
        """Build an error that names the variable in which the regions are furthest apart."""
        means = np.array([region.draws.mean(axis=0) for region in self.regions])
        within_scales = np.mean([region.draws.std(axis=0) for region in self.regions], axis=0)
        name = self.target.get_column_name(
            int((means.std(axis=0) / (within_scales + 1e-100)).argmax())
        )
        return TooManyModesError(
            f"'{name}' has {description}. Remove the symmetry, for example with "
            "transform=pm.distributions.transforms.ordered, or narrow its prior."
        )
