"""The estimators of a model's integral, and the order in which they are tried."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.bridge.integrate import run_bridge_sampling
from bayeszoo.inference.general.bridge.modes import MAX_REGIONS, TooManyModesError
from bayeszoo.inference.general.bridge.pilot_run import run_pilot
from bayeszoo.inference.general.importance.integrand import Integrand
from bayeszoo.inference.general.importance.mode_search import search_modes
from bayeszoo.inference.general.importance.sampling import iterate_importance_estimates
from bayeszoo.inference.general.importance.smc import iterate_smc_estimates
from bayeszoo.inference.general.integral import DEFAULT_TARGET_ERROR, MAX_REPORTED_ERROR, Integral
from bayeszoo.inference.general.marginalization.marginal import MarginalIntegrand
from bayeszoo.inference.general.marginalization.predictor import LinearPredictor, select_effects
from bayeszoo.inference.general.parameterization import Parameterization
from bayeszoo.inference.general.protocol import (
    IntegralEstimator,
    IntegrationSettings,
    NotApplicableError,
)
from bayeszoo.inference.general.space.coordinates import Values
from bayeszoo.inference.general.space.density import Target
from bayeszoo.inference.general.validation.agreement import validate_density_agreement
from bayeszoo.inference.general.validation.rounding import validate_rounding_error

# In more dimensions, finite differences cost more than compiling the gradient.
MAX_GRADIENT_FREE_DIMENSION = 20
# Prior draws at which the sparsity pattern of the linear predictor is probed.
SPARSITY_PROBE_COUNT = 4
# With more modes than this, SMC runs on a marginal density instead of the next estimator.
MAX_MARGINAL_MODES = 8


class GradientFreeProblem(NamedTuple):
    """The input of the gradient-free estimators. Both arrays have every column of `target`."""

    target: Target
    prior_draws: np.ndarray
    initial_points: np.ndarray


@dataclass(frozen=True)
class MarginalImportanceEstimator:
    """Marginalizes the latent effects, and integrates over the remaining variables."""

    problem: GradientFreeProblem
    name = "Marginalization"

    def estimate_integral(self, settings: IntegrationSettings) -> Integral:
        validate_continuous(self.problem.target)
        integrand = self._build_integrand(settings.rng)
        return integrate_from_modes(integrand, self.problem, settings, MAX_MARGINAL_MODES)

    def _build_integrand(self, rng: np.random.Generator) -> MarginalIntegrand:
        """Build the marginal density of the variables that are not latent effects."""
        target, prior_draws, initial_points = self.problem
        predictor = LinearPredictor(target.density, select_effects(target.density))
        is_fully_marginalized = predictor.site_count > 0 and not predictor.outer_blocks
        if is_fully_marginalized and not find_gradient_free_obstacle(target):
            raise NotApplicableError("The joint density is simple enough to sample directly.")
        columns = Integrand(target, predictor.outer_blocks).target.columns
        origin = 0 * prior_draws[0]
        probe_points = np.vstack([initial_points, origin, prior_draws[:SPARSITY_PROBE_COUNT]])
        predictor.compute_sparsity(probe_points[:, columns], rng)
        return MarginalIntegrand(target, predictor)


@dataclass(frozen=True)
class JointImportanceEstimator:
    """Integrates over all the variables, by importance sampling around the modes."""

    problem: GradientFreeProblem
    name = "Importance sampling"

    def estimate_integral(self, settings: IntegrationSettings) -> Integral:
        target = self.problem.target
        validate_continuous(target)
        integrand = Integrand(target, target.blocks)
        return integrate_from_modes(integrand, self.problem, settings, MAX_REGIONS)


@dataclass(frozen=True)
class SMCEstimator:
    """Integrates over all the variables by sequential Monte Carlo, with no mode search."""

    problem: GradientFreeProblem
    name = "SMC"

    def estimate_integral(self, settings: IntegrationSettings) -> Integral:
        target = self.problem.target
        validate_continuous(target)
        return integrate_by_smc(Integrand(target, target.blocks), self.problem, settings, -np.inf)


@dataclass(frozen=True)
class BridgeEstimator:
    """Bridge sampling on the compiled density: the slowest estimator, and the most general.

    Attributes:
        get_parameterization: Builds the differentiable density, which is deferred for its cost.
        seed: Seeds the validation of the density after a failure.
    """

    get_parameterization: Callable[[], Parameterization]
    supplied_chains: list[Values]
    seed: int
    name = "Bridge sampling"

    def estimate_integral(self, settings: IntegrationSettings) -> Integral:
        compiled = self.get_parameterization()
        with compiled.density.row_evaluator.propagate_interrupts():
            pilot = run_pilot(
                compiled.target, compiled.point_sampler, self.supplied_chains, settings.rng
            )
            draws = pilot.region.draws
            density = pilot.target.density
            noncentring = pilot.target.noncentring
            try:
                return run_bridge_sampling(pilot, settings)
            except EvidenceError:
                # Chains cannot mix on an invalid density, so report that cause in preference.
                validate_density_agreement(density.space, draws[-1], noncentring, self.seed)
                validate_rounding_error(density, draws, noncentring, MAX_REPORTED_ERROR / 10)
                raise


def run_estimators(
    problem: GradientFreeProblem | None, bridge: IntegralEstimator, settings: IntegrationSettings
) -> Integral:
    """Return the result of the first applicable estimator, trying the fastest first.

    If `problem` is None, only `bridge` runs. If none applies, raise `EvidenceError` with the
    reason of `bridge`, which contains the hint for the user, followed by those of the others.
    """
    failures: dict[str, NotApplicableError] = {}

    def iterate_estimators() -> Iterator[IntegralEstimator]:
        if problem is not None:
            yield MarginalImportanceEstimator(problem)
            yield JointImportanceEstimator(problem)
        yield bridge
        if problem is not None and isinstance(failures[bridge.name], TooManyModesError):
            yield SMCEstimator(problem)

    for estimator in iterate_estimators():
        try:
            return estimator.estimate_integral(settings)
        except NotApplicableError as error:
            failures[estimator.name] = error

    bridge_failure = failures.pop(bridge.name)
    reasons = [f"{name} did not apply: {error}" for name, error in failures.items()]
    message = " ".join([str(bridge_failure), *reasons])
    raise EvidenceError(message, bridge_failure.estimate) from bridge_failure


def validate_continuous(target: Target) -> None:
    """Raise `NotApplicableError` if `target` has a discrete variable."""
    if target.continuous_dimension < target.size:
        raise NotApplicableError(
            f"'{target.get_column_name(target.continuous_dimension)}' is discrete."
        )


def find_gradient_free_obstacle(target: Target) -> str | None:
    """Return the reason why `target` needs a gradient-based estimator, or None."""
    if target.size > MAX_GRADIENT_FREE_DIMENSION:
        return f"The integral has {target.size} dimensions (limit {MAX_GRADIENT_FREE_DIMENSION})."
    for block in target.blocks:
        if block.parents and block.size > 1:
            return f"'{block.name}' is hierarchical, so the posterior may have a funnel."
    return None


def integrate_from_modes(
    integrand: Integrand,
    problem: GradientFreeProblem,
    settings: IntegrationSettings,
    max_mode_count: int,
) -> Integral:
    """Search for the modes of `integrand`, and importance sample around them.

    If the search is incomplete and has found more than `max_mode_count` modes, use SMC instead.
    """
    if obstacle := find_gradient_free_obstacle(integrand.target):
        raise NotApplicableError(obstacle)
    columns = integrand.target.columns
    search = search_modes(
        integrand, problem.prior_draws[:, columns], problem.initial_points[:, columns], settings.rng
    )
    if search.is_complete:
        max_error = settings.target_error or DEFAULT_TARGET_ERROR
        estimates = iterate_importance_estimates(
            integrand, search.modes, settings.likelihood_mask, max_error, settings.rng
        )
        return select_first_acceptable(estimates, max_error, settings)
    if search.mode_count > max_mode_count:
        # The integral cannot be much smaller than the mass of one known mode.
        min_log_mass = max(mode.log_mass for mode in search.modes) - 1
        return integrate_by_smc(integrand, problem, settings, min_log_mass)
    if search.has_unconverged_start:
        raise NotApplicableError("Newton's method did not converge, as on a ridge or in a funnel.")
    raise NotApplicableError(f"The mode search found {search.mode_count} modes, and may miss more.")


def integrate_by_smc(
    integrand: Integrand,
    problem: GradientFreeProblem,
    settings: IntegrationSettings,
    min_log_mass: float,
) -> Integral:
    """Run SMC on `integrand`. An estimate below `min_log_mass` fails the diagnostics."""
    prior_draws = problem.prior_draws[:, integrand.target.columns]
    estimates = iterate_smc_estimates(
        integrand, prior_draws, min_log_mass, settings.likelihood_mask, settings.rng
    )
    return select_first_acceptable(estimates, settings.target_error or MAX_REPORTED_ERROR, settings)


def select_first_acceptable(
    estimates: Iterator[Integral], max_error: float, settings: IntegrationSettings
) -> Integral:
    """Return the first of `estimates` that passes its diagnostics with error <= `max_error`.

    `estimates` must yield at least once, or raise `NotApplicableError`.
    """
    for estimate in estimates:
        settings.record_estimate(estimate)
        if estimate.diagnostics_passed and estimate.error <= max_error:
            return estimate
    if not estimate.diagnostics_passed:
        raise NotApplicableError(f"The weights of {estimate.method} failed their diagnostics.")
    raise NotApplicableError(
        f"The error of {estimate.method} was {estimate.error:.2g}, above {max_error:.2g}."
    )
