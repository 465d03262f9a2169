"""The normalizing constant of the prior as PyMC defines it, by which the integral is divided."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pytensor.graph import Variable
from scipy import stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.integrate import run_bridge_sampling
from bayeszoo.inference.general.bridge.pilot_run import run_pilot
from bayeszoo.inference.general.protocol import IntegrationSettings
from bayeszoo.inference.general.space.coordinates import Block
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.space.initial_points import InitialPointSampler
from bayeszoo.inference.pymc_compat.private_api import has_derived_density

# A conditional prior is integrated at this many values of its parents. They include both extremes
# of up to `MAX_PROBED_PARENT_COLUMNS` columns, and the others are random posterior draws.
PARENT_VALUE_COUNT = 8
MAX_PROBED_PARENT_COLUMNS = 3
# Significance level of the χ² test that the mass is the same at all of those values.
SIGNIFICANCE_LEVEL = 1e-5


class LogMass(NamedTuple):
    """A log integral and its standard error."""

    log_mass: float
    error: float


@dataclass(frozen=True)
class PriorNormalizer:
    """The log mass of one factor of the prior, its standard error, and a note for the user."""

    log_mass: float
    error: float
    note: str | None


@dataclass(frozen=True)
class PriorNormalizerEstimator:
    """Integrates each factor of the prior by bridge sampling, as a model without data.

    `draws` (draw, column) are posterior draws in the coordinates of `posterior`.
    """

    posterior: Target
    draws: np.ndarray
    point_sampler: InitialPointSampler
    target_error: float | None
    rng: np.random.Generator

    def estimate_all_factors(self, prior_potentials: list[Variable]) -> list[PriorNormalizer]:
        """Return one factor for `prior_potentials` and their ancestors, and one for each other."""
        space = self.posterior.density.space
        ancestors = space.find_ancestors(prior_potentials)
        coupled_blocks = [block for block in space.blocks if block.rv in ancestors]
        factors = [
            self._estimate_block_factor(block)
            for block in space.blocks
            if block not in coupled_blocks
        ]
        for block in coupled_blocks:
            if block.log_mass is None and block.parents:
                self._integrate_conditional_prior(block)  # raises if it depends on the parents
        if prior_potentials:
            factors.append(self._estimate_potential_factor(coupled_blocks, prior_potentials))
        return factors

    def _estimate_potential_factor(
        self, blocks: list[Block], potentials: list[Variable]
    ) -> PriorNormalizer:
        """Integrate `potentials` times the priors of `blocks`, the variables they depend on."""
        if blocks:
            log_mass, error = self._integrate_prior(blocks, potentials, self.draws[0])
        else:
            density = self.posterior.density
            terms = density(
                self.draws[:1], self.posterior.noncentring, self.posterior.weights
            ).terms
            log_mass = terms[0, density.select_terms(potentials) > 0].sum()
            error = 0.0
        note = f"With its potentials the prior has log mass {log_mass:.4f}: it was renormalised."
        return PriorNormalizer(log_mass, error, note)

    def _estimate_block_factor(self, block: Block) -> PriorNormalizer:
        """Return the known mass of the prior of `block`, or else integrate it."""
        if block.log_mass is not None:
            note = f"The prior of '{block.name}' was renormalised over its ordered values."
            return PriorNormalizer(block.log_mass, 0.0, note if block.log_mass else None)
        if block.parents:
            log_mass, error = self._integrate_conditional_prior(block)
        else:
            log_mass, error = self._integrate_prior([block], [], self.draws[0])
        if abs(log_mass) < 5 * error + 1e-9:
            note = f"The prior of '{block.name}' was integrated, and its mass is one within error."
        elif has_derived_density(block.rv.owner.op) and not block.transform:
            raise EvidenceError(
                f"PyMC's derived density for '{block.name}' has mass {np.exp(log_mass):.3g}, "
                "not 1. Write it with built-in distributions."
            )
        else:
            note = f"The prior of '{block.name}' has log mass {log_mass:.4f}: it was renormalised."
        return PriorNormalizer(log_mass, error, note)

    def _integrate_conditional_prior(self, block: Block) -> LogMass:
        """Integrate the prior of `block` at several parent values, and raise if the mass varies."""
        space = self.posterior.density.space
        parents = [parent for parent in space.blocks if parent.rv in block.parents]
        columns = np.concatenate([np.arange(space.size)[parent.columns] for parent in parents])
        # A dependence is largest between the 1st and 99th percentiles of a parent.
        parent_draws = self.draws[:, self.rng.permutation(columns)[:MAX_PROBED_PARENT_COLUMNS]]
        tail_count = len(parent_draws) // 100
        extreme_rows = np.argsort(parent_draws, axis=0)[[tail_count, -1 - tail_count]].ravel()
        random_count = PARENT_VALUE_COUNT - len(extreme_rows)
        rows = [*extreme_rows, *self.rng.integers(len(parent_draws), size=random_count)]

        integrals = [self._integrate_prior([block], [], self.draws[row]) for row in rows]
        log_masses = np.array([integral.log_mass for integral in integrals])
        errors = np.array([integral.error for integral in integrals]) + 1e-9
        weighted_mean = np.average(log_masses, weights=errors**-2)
        chi_squared = (((log_masses - weighted_mean) / errors) ** 2).sum()
        if chi_squared > 1.5 * stats.chi2.isf(SIGNIFICANCE_LEVEL, len(rows)):
            parent_names = ", ".join(f"'{parent.name}'" for parent in block.parents)
            raise EvidenceError(
                f"The mass of the prior of '{block.name}' changes with {parent_names}, so the "
                "model that PyMC samples is not the one written. Use pm.Truncated in place of a "
                "transform, identical priors for ordered entries, or a normalised logp."
            )
        # An undetected dependence still increases the error, through the sample variance.
        variance = max(log_masses.var(ddof=1), (errors**2).mean())
        return LogMass(float(log_masses.mean()), float(np.sqrt(variance / len(rows))))

    def _integrate_prior(
        self, blocks: list[Block], potentials: list[Variable], fixed_point: np.ndarray
    ) -> LogMass:
        """Integrate the priors of `blocks` and `potentials`, with the rest at `fixed_point`."""
        density = self.posterior.density
        term_weights = density.select_terms([block.rv for block in blocks] + potentials)
        noncentring = self.posterior.noncentring.copy()
        for block in blocks:
            # Without data, the non-centred form has no funnel.
            noncentring[block.columns] = 1
        target = Target(density, term_weights, blocks, noncentring, fixed_point)
        settings = IntegrationSettings(np.zeros_like(term_weights), self.target_error, self.rng)
        try:
            pilot = run_pilot(target, self.point_sampler, [], self.rng)
            integral = run_bridge_sampling(pilot, settings)
        except EvidenceError as error:
            raise EvidenceError(
                f"The prior of {target.format_block_names()} could not be shown to be proper. "
                f"Without the data: {error}"
            ) from error
        return LogMass(integral.log_mass, integral.error)
