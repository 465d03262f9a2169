"""The log evidence of any PyMC model: the integral of its density over the mass of its prior."""

import numbers
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pymc as pm
from xarray import Dataset, DataTree

from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.general.bridge.normalizers import PriorNormalizer, PriorNormalizerEstimator
from bayeszoo.inference.general.bridge.pilot_run import validate_prior_support
from bayeszoo.inference.general.integral import MAX_REPORTED_ERROR, Integral
from bayeszoo.inference.general.parameterization import Parameterization, use_estimator_settings
from bayeszoo.inference.general.posterior_draws import DrawConverter, LazyDraws
from bayeszoo.inference.general.protocol import IntegrationSettings
from bayeszoo.inference.general.space import supplied_draws
from bayeszoo.inference.general.space.coordinates import Space, Values
from bayeszoo.inference.general.space.density import ArrayDensity, Density
from bayeszoo.inference.general.strategies import (
    BridgeEstimator,
    GradientFreeProblem,
    run_estimators,
)
from bayeszoo.inference.general.validation.agreement import validate_density_agreement
from bayeszoo.inference.general.validation.causes import explain_invalid_density
from bayeszoo.inference.general.validation.model_structure import (
    find_improper_potentials,
    list_model_notes,
    validate_model_structure,
)
from bayeszoo.inference.general.validation.potentials import split_potentials
from bayeszoo.inference.general.validation.rounding import validate_rounding_error
from bayeszoo.inference.utils.deadline import DeadlineExceeded, enforce_deadline

# Longer chains are thinned to about this many draws in total, to bound the size of the result.
RETURNED_DRAW_COUNT = 4096


def validate_options(seed: int, target_error: float | None) -> None:
    """Raise `InputError` unless `seed` is an integer >= 0 and `target_error` is None or > 0."""
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a non-negative integer, not {seed!r}.")
    if target_error is not None and (
        isinstance(target_error, bool)
        or not isinstance(target_error, numbers.Real)
        or not 0 < target_error < np.inf
    ):
        raise InputError(f"target_error must be a positive number, not {target_error!r}.")


class GraphEstimator:
    """Validates and prepares `model` once, and estimates its evidence for any number of seeds.

    Args:
        potentials: Whether each `pm.Potential` is part of the likelihood or of the prior.
        only_bridge: Skip the gradient-free estimators.
        improper: Names of the variables whose priors are used as written, without normalization.
    """

    @use_estimator_settings()
    def __init__(
        self,
        model: pm.Model,
        potentials: Potentials = None,
        only_bridge: bool = False,
        improper: Sequence[str] = (),
    ) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"model must be a pm.Model, not a {type(model).__name__}.")
        if not model.basic_RVs and not model.potentials:
            raise InputError("The model has no variables.")
        validate_model_structure(model, improper)
        self.model = model
        self.only_bridge = only_bridge

        prior_potentials, likelihood_potentials = split_potentials(model, potentials)
        improper_potentials = find_improper_potentials(model, prior_potentials, improper)
        self.prior_potentials = [
            potential for potential in prior_potentials if potential not in improper_potentials
        ]
        self.space = Space(model, centred=True, improper=improper)
        for rv in self.space.find_ancestors(self.prior_potentials):
            if rv.name in improper:
                raise EvidenceError(
                    f"A prior potential ties the improper '{rv.name}' to other variables, so the "
                    "prior cannot be renormalised. Give it a proper prior."
                )
        self.interpreted = Parameterization(ArrayDensity(self.space))
        self.likelihood_mask = self.interpreted.density.select_terms(
            [*model.observed_RVs, *likelihood_potentials]
        )
        self.notes = list_model_notes(model)
        self.data = supplied_draws.get_model_data(model)
        self.draw_converter = DrawConverter(model, self.space, self.data)

    @cached_property
    @use_estimator_settings()
    def compiled(self) -> Parameterization:
        """The density for bridge sampling, which has a gradient and can be non-centred."""
        return Parameterization(Density(Space(self.model, improper=self.space.improper)))

    @property
    def unknown_normalizer_count(self) -> int:
        """The number of prior factors whose mass must be integrated numerically."""
        block_count = sum(block.log_mass is None for block in self.space.blocks)
        return block_count + (1 if self.prior_potentials else 0)

    @use_estimator_settings()
    def estimate_evidence(
        self,
        idata: DataTree | None = None,
        *,
        seed: int = 0,
        target_error: float | None = None,
        max_seconds: float | None = None,
    ) -> Evidence:
        """Estimate the log evidence, with a standard error of at most `target_error` nats.

        The draws in `idata` serve only as initial points. After `max_seconds`, return the most
        precise estimate so far that passed its diagnostics.
        """
        validate_options(seed, target_error)
        rng = np.random.default_rng(seed)
        notes = list(self.notes)
        chains = [] if idata is None else supplied_draws.read_chains(self.space, self.data, idata)
        if not self.space.size:
            return self._evaluate_without_free_variables(seed)
        if idata is not None:
            chains = supplied_draws.filter_chains(self.interpreted.target, chains, idata, notes)

        # The target variance is divided equally among the integrals.
        integral_count = 1 + self.unknown_normalizer_count
        error_per_integral = target_error and target_error / np.sqrt(integral_count)
        estimates: list[Integral] = []
        settings = IntegrationSettings(
            self.likelihood_mask, error_per_integral, rng, estimates.append
        )
        with enforce_deadline(max_seconds):
            try:
                posterior = self._integrate_posterior(chains, settings, seed)
                normalizers = self._estimate_normalizers(posterior, settings)
            except DeadlineExceeded:
                posterior = None
        if posterior is None:
            posterior = self._select_estimate_at_deadline(estimates, max_seconds)
            normalizers = self._estimate_normalizers(posterior, settings)
            notes.append(f"The work was stopped after {max_seconds:g} seconds.")

        target = posterior.target
        model_points = target.unwhiten_points(np.concatenate(posterior.points))
        validate_density_agreement(target.density.space, model_points[-1], target.noncentring, seed)
        validate_rounding_error(target.density, model_points, target.noncentring, posterior.error)
        return self._build_evidence(posterior, normalizers, chains, notes)

    def _integrate_posterior(
        self, chains: list[Values], settings: IntegrationSettings, seed: int
    ) -> Integral:
        """Integrate the unnormalized posterior with the first applicable estimator."""
        problem = None if self.only_bridge else self._build_problem(chains, settings.rng)
        bridge = BridgeEstimator(lambda: self.compiled, chains, seed)
        return run_estimators(problem, bridge, settings)

    def _build_problem(self, chains: list[Values], rng: np.random.Generator) -> GradientFreeProblem:
        """Draw from the prior, and collect PyMC's initial point and the end of each of `chains`."""
        target = self.interpreted.target
        point_sampler = self.interpreted.point_sampler
        prior_draws = point_sampler.draw_prior_points(target, rng)
        validate_prior_support(target, prior_draws)
        initial_values = [point_sampler.draw_initial_values(rng), *chains]
        last_points = [target.encode_values(values)[-1] for values in initial_values if values]
        initial_points = np.vstack([prior_draws[:0], *last_points])
        is_finite = np.isfinite(initial_points).all(axis=1)
        return GradientFreeProblem(target, prior_draws, initial_points[is_finite])

    def _estimate_normalizers(
        self, posterior: Integral, settings: IntegrationSettings
    ) -> list[PriorNormalizer]:
        """Return the log mass of each factor of the prior, integrating those that are unknown."""
        target = posterior.target
        points = np.concatenate(posterior.points)
        if not self.unknown_normalizer_count:
            estimator = PriorNormalizerEstimator(
                target,
                points,
                self.interpreted.point_sampler,
                settings.target_error,
                settings.rng,
            )
            return estimator.estimate_all_factors([])
        compiled_target = self.compiled.target.replace_noncentring(target.noncentring)
        estimator = PriorNormalizerEstimator(
            compiled_target,
            compiled_target.encode_values(target.decode_points(points)),
            self.compiled.point_sampler,
            settings.target_error,
            settings.rng,
        )
        with self.compiled.density.row_evaluator.propagate_interrupts():
            return estimator.estimate_all_factors(self.prior_potentials)

    def _select_estimate_at_deadline(
        self, estimates: list[Integral], max_seconds: float | None
    ) -> Integral:
        """Return the most precise of `estimates` that passed its diagnostics.

        Raise `EvidenceError` if there is none, or if the mass of the prior is still unknown.
        """
        untrusted_log_evidence = None
        if estimates and not self.unknown_normalizer_count:
            acceptable = [
                estimate
                for estimate in estimates
                if estimate.diagnostics_passed and estimate.error <= MAX_REPORTED_ERROR
            ]
            if acceptable:
                return min(acceptable, key=lambda estimate: estimate.error)
            log_prior_mass = sum(block.log_mass or 0 for block in self.space.blocks)
            untrusted_log_evidence = estimates[-1].log_mass - log_prior_mass
        raise EvidenceError(
            f"No estimate could be trusted within {max_seconds:g} seconds. Allow more max_seconds.",
            untrusted_log_evidence,
        )

    def _build_evidence(
        self,
        posterior: Integral,
        normalizers: list[PriorNormalizer],
        chains: list[Values],
        notes: list[str],
    ) -> Evidence:
        """Divide `posterior` by `normalizers`, and append to `notes` what the user should know."""
        target = posterior.target
        points = np.concatenate(posterior.points)
        log_prior_mass = sum(normalizer.log_mass for normalizer in normalizers)
        errors = [posterior.error, *(normalizer.error for normalizer in normalizers)]

        notes += [normalizer.note for normalizer in normalizers if normalizer.note]
        if posterior.multimodal:
            notes.append("The posterior has several modes. Each one found is weighed by its mass.")
        if chains and (name := supplied_draws.find_mismatched_variable(target, chains, points)):
            notes.append(
                f"The given draws of '{name}' do not follow this model's posterior (a missed "
                "mode, no convergence or another model). Use draws() in their place."
            )

        get_chains = posterior.generate_chains
        if get_chains is None:
            thinning = max(1, len(points) // RETURNED_DRAW_COUNT)
            # Copied, so that the result does not keep the unthinned chains in memory.
            thinned_chains = posterior.points[:, ::thinning].copy()
            get_chains = thinned_chains.copy
        return Evidence(
            log_evidence=float(posterior.log_mass - log_prior_mass),
            error=float(np.hypot.reduce(errors)),
            method=posterior.method,
            accuracy=float(posterior.accuracy),
            accuracy_error=float(posterior.accuracy_error),
            draws=LazyDraws(self.draw_converter.build_datatree, target, get_chains),
            notes=tuple(notes),
            unseen_error=posterior.unseen_error,
        )

    def _evaluate_without_free_variables(self, seed: int) -> Evidence:
        """Return the exact evidence of a model with no free variable: its log likelihood."""
        density = self.interpreted.density
        empty_point = np.empty(0)
        terms = density(empty_point[None], empty_point, self.likelihood_mask).terms
        if not np.isfinite(terms).all():
            cause = explain_invalid_density(
                density, empty_point, empty_point, ~np.isfinite(terms[0])
            )
            raise EvidenceError(f"The model is impossible: {cause}.")
        validate_density_agreement(self.space, empty_point, empty_point, seed)
        validate_rounding_error(density, empty_point[None], empty_point, 0.0)
        log_likelihood = float(terms[0] @ self.likelihood_mask)
        empty_posterior = Dataset(coords={"chain": [0], "draw": [0]})
        draws = partial(DataTree.from_dict, {"posterior": empty_posterior})
        return Evidence(log_likelihood, 0.0, "exact", log_likelihood, 0.0, draws, self.notes)


def estimate_evidence(
    model: pm.Model,
    idata: DataTree | None = None,
    *,
    seed: int = 0,
    target_error: float | None = None,
    potentials: Potentials = None,
) -> Evidence:
    """Estimate the log evidence of a `pm.Model` once. The arguments are those of `bz.evidence`."""
    validate_options(seed, target_error)
    estimator = GraphEstimator(model, potentials)
    return estimator.estimate_evidence(idata, seed=seed, target_error=target_error)
