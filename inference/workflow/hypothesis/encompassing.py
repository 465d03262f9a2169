"""The evidence of a hypothesis: the joint density's integral over its region, over the prior's.

For a point hypothesis both integrals are densities, and the Bayes factor is the Savage-Dickey
ratio. For an order or an interval it is the encompassing prior ratio of Klugkist and Hoijtink. The
evidence estimator computes both integrals, since counting posterior draws fails in the tails.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeszoo.inference.core.results import Evidence, Potentials
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.general.estimator import GraphEstimator, use_estimator_settings
from bayeszoo.inference.general.space.coordinates import Values
from bayeszoo.inference.pymc_compat.graphs import build_batch_interpreter, is_random
from bayeszoo.inference.pymc_compat.terms import infer_static_shape
from bayeszoo.inference.workflow.compare import BayesFactor
from bayeszoo.inference.workflow.compare.inputs import ModelEntry
from bayeszoo.inference.workflow.compare.shared_priors import raise_automatic_prior_error
from bayeszoo.inference.workflow.compare.transforms import apply_jacobian
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.inference.workflow.hypothesis.elimination import DrawSummary
from bayeszoo.inference.workflow.hypothesis.parser import Constraint, Quantity, parse_hypothesis
from bayeszoo.inference.workflow.hypothesis.restricted_model import build_restricted_model
from bayeszoo.inference.workflow.hypothesis.variables import (
    HypothesisVariable,
    find_blocks,
    find_hypothesis_variables,
)
from bayeszoo.inference.workflow.model_input import as_evidence_model
from bayeszoo.inference.workflow.user_model import UserModel

# Scalar comparisons in one hypothesis. Each adds a substitution to the graph.
MAX_CONSTRAINTS = 64
# In posterior standard deviations. Caps the prior's scale, at which a search could miss the mode.
MAX_SEARCH_SCALE = 100
# Draws at which the slopes of the constraints are evaluated.
PROBE_COUNT = 8
# Prior draws are clipped to this magnitude, so that arithmetic on them stays finite.
MAX_DRAW_MAGNITUDE = 1e100


class LogEvidence(NamedTuple):
    value: float
    error: float


class PriorAndPosterior[T](NamedTuple):
    prior: T
    posterior: T


class EncompassingModel:
    """The unrestricted model in `entry`. The other arguments are as in `bz.hypothesis`."""

    def __init__(
        self, entry: ModelEntry, potentials: Potentials, seed: int, target_error: float | None
    ) -> None:
        self.entry = entry
        self.potentials = potentials
        self.seed = seed
        # The errors of up to four integrals add in quadrature.
        self.target_error = None if target_error is None else target_error / 2
        model = entry.model
        self.model = model if isinstance(model, UserModel) else UserModel(model.pymc)
        with self.model.graph.snapshot.restore_data():
            self.estimator = GraphEstimator(model.pymc, potentials, improper=self.model.improper)
        self.space = self.estimator.space

    def compute_bayes_factor(self, text: str, against: str | None) -> BayesFactor:
        """Return the Bayes factor of `text` over `against`, or over the full model if None."""
        with self.model.graph.snapshot.restore_data(), use_estimator_settings():
            # Validate both hypotheses before estimating either.
            constraints = self._parse_constraints(text)
            other_constraints = [] if against is None else self._parse_constraints(against)
            numerator = self._estimate_evidence(text, constraints, self.seed + 1)
            if against is None:
                full_evidence = self._full_evidence
                denominator = LogEvidence(full_evidence.log_evidence, full_evidence.error)
            else:
                denominator = self._estimate_evidence(against, other_constraints, self.seed + 3)
        error = float(np.hypot(numerator.error, denominator.error))
        return BayesFactor(numerator.value - denominator.value, error)

    @cached_property
    def _quantities(self) -> dict[str, Quantity]:
        """The named tensors that have a static shape and are determined by the free variables."""
        pymc_model = self.model.pymc
        tensors = {
            name: variable
            for name, variable in self.model.get_quantities().items()
            if isinstance(variable.type, pt.TensorType)
        }
        graphs = self.space.bind_variables(list(tensors.values()))
        quantities = {}
        for name, graph in zip(tensors, graphs, strict=True):
            if not is_random(graph) and (shape := infer_static_shape(graph)) is not None:
                dims = pymc_model.named_vars_to_dims.get(name) or [None] * len(shape)
                labels = [
                    pymc_model.coords.get(dim) or range(length)
                    for dim, length in zip(dims, shape, strict=True)
                ]
                quantities[name] = Quantity(pt.specify_shape(graph, shape), labels)
        return quantities

    def _parse_constraints(self, text: str) -> list[Constraint]:
        """Parse and validate `text`, and return one scalar constraint for each compared entry."""
        constraints = parse_hypothesis(text, self._quantities)
        residuals = [constraint.residual for constraint in constraints]
        count = sum(np.prod(residual.type.shape, dtype=int) for residual in residuals)
        if count > MAX_CONSTRAINTS:
            raise InputError(f"a hypothesis can make {MAX_CONSTRAINTS} comparisons, not {count:,}")
        if not all(find_blocks([residual], self.space) for residual in residuals):
            raise InputError(f"each comparison in {text!r} must depend on a free variable")
        tested_rvs = [block.rv for block in find_blocks(residuals, self.space)]
        self._validate_proper_priors(text, tested_rvs)
        if reference_prior := getattr(self.entry.model, "reference_prior", None):
            self._validate_invariance(reference_prior.names, text, constraints)
        self._validate_explicit_priors(tested_rvs)
        return [
            Constraint(residual[index] if index else residual, relation)
            for residual, relation in constraints
            for index in np.ndindex(residual.type.shape)
        ]

    def _validate_proper_priors(self, text: str, tested_rvs: list[Variable]) -> None:
        """Raise InputError if `tested_rvs` depend on an improper or observed variable."""
        for rv in self.space.find_ancestors(tested_rvs):
            if rv.name in self.model.improper or rv in self.model.pymc.observed_RVs:
                raise InputError(
                    f"{text!r} has no prior probability, as it depends on {rv.name!r}, which is "
                    f"observed or has an improper prior"
                )

    def _validate_explicit_priors(self, tested_rvs: list[Variable]) -> None:
        """Raise InputError if one of `tested_rvs` has a prior that Bambi chose automatically."""
        hints = {
            term: prior.hint
            for term, prior in getattr(self.model, "term_priors", {}).items()
            if prior.hint
            and {*tested_rvs} & {*self.space.find_ancestors([self.model.pymc[prior.variable]])}
        }
        if hints:
            raise_automatic_prior_error(hints, "under test")

    def _validate_invariance(
        self, names: list[str], text: str, constraints: list[Constraint]
    ) -> None:
        """Raise InputError if `constraints` depend on the vague variables in `names`.

        Those may rescale the residual of an inequality, but must not change its sign.
        """
        draws = self._draws.prior
        permuted_draws = draws | {name: np.roll(draws[name], 1, axis=0) for name in names}
        for residual, relation in constraints:
            blocks = find_blocks([residual], self.space)
            invariant = residual if relation == "=" else pt.sign(residual)
            function = build_batch_interpreter([block.value for block in blocks], [invariant])
            (original,) = function(*(draws[block.name] for block in blocks))
            (permuted,) = function(*(permuted_draws[block.name] for block in blocks))
            if not np.array_equal(original, permuted, equal_nan=True):
                raise InputError(
                    f"the prior probability of {text!r} is arbitrary, as a default test's priors "
                    f"on {' and '.join(names)} are flat; test an order or a standardised effect"
                )

    @cached_property
    def _full_evidence(self) -> Evidence:
        """The evidence of the unrestricted model."""
        model, idata, existing_evidence = self.entry
        options: dict[str, Any] = {"target_error": self.target_error, "potentials": self.potentials}
        # An existing result does not record the roles of its potentials.
        if existing_evidence and not model.pymc.potentials:
            return apply_jacobian(existing_evidence, None)
        return evidence(model, idata, self.seed, **options)

    @cached_property
    def _draws(self) -> PriorAndPosterior[Values]:
        """Draws of the free variables in the unrestricted model."""
        centred = self.estimator.interpreted
        points = centred.point_sampler.draw_prior_points(
            centred.target, np.random.default_rng(self.seed)
        )
        prior = centred.target.decode_points(points)
        dataset = self.model.to_graph_variables(self._full_evidence.draws())["posterior"]
        posterior = dict(prior)
        for name, draws in prior.items():
            if name in dataset:
                posterior[name] = dataset[name].to_numpy().reshape(-1, *draws.shape[1:])
        return PriorAndPosterior(prior, posterior)

    def _summarize_draws(self, variable: HypothesisVariable) -> PriorAndPosterior[DrawSummary]:
        """Return robust locations and scales of the entries of `variable`."""
        blocks = find_blocks([variable.inverse], self.space)
        function = build_batch_interpreter([block.value for block in blocks], [variable.inverse])

        def summarize_values(values: Values) -> DrawSummary:
            (draws,) = function(*(values[block.name].astype(block.value.dtype) for block in blocks))
            draws = np.nan_to_num(draws).clip(-MAX_DRAW_MAGNITUDE, MAX_DRAW_MAGNITUDE)
            lower, median, upper = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
            sd = np.where(upper > lower, (upper - lower) / 2, 1)
            probes = draws[:: len(draws) // PROBE_COUNT][:PROBE_COUNT]
            return DrawSummary(probes, median, sd, search_scale=sd)

        prior = summarize_values(self._draws.prior)
        posterior = summarize_values(self._draws.posterior)
        search_scale = np.clip(prior.sd, posterior.sd, MAX_SEARCH_SCALE * posterior.sd)
        return PriorAndPosterior(prior, posterior._replace(search_scale=search_scale))

    def _estimate_evidence(
        self, text: str, constraints: list[Constraint], seed: int
    ) -> LogEvidence:
        """Estimate the evidence of the hypothesis `text`, with seeds `seed` and `seed + 1`."""
        residuals = [constraint.residual for constraint in constraints]
        variables = find_hypothesis_variables(residuals, self.space)
        summaries = {variable: self._summarize_draws(variable) for variable in variables}

        def integrate_region(
            side: str, rvs: list[Variable], potentials: list[Variable], improper: Any, seed: int
        ) -> Evidence:
            """Integrate `rvs` and `potentials`. `side` is "prior" or "posterior"."""
            side_summaries = {key: getattr(pair, side) for key, pair in summaries.items()}
            try:
                model, flat_names = build_restricted_model(
                    self.space, constraints, side_summaries, rvs, potentials
                )
                return evidence(
                    as_evidence_model(UserModel(model), (*flat_names, *improper)),
                    seed=seed,
                    target_error=self.target_error,
                    potentials="likelihood",
                )
            except InputError as error:
                raise InputError(f"in {text!r}, {error}") from None
            except EvidenceError as error:
                raise EvidenceError(
                    f"The {side} could not be integrated over the region {text!r}. It may be zero "
                    f"or infinite there. {error}"
                ) from error

        # Variables that are not ancestors of the hypothesis integrate to one in the prior.
        prior_potentials = self.estimator.prior_potentials
        tested_rvs = [variable.block.rv for variable in variables]
        prior_rvs = self.space.find_ancestors([*tested_rvs, *prior_potentials])
        prior = integrate_region("prior", prior_rvs, prior_potentials, (), seed)
        pymc_model = self.model.pymc
        joint = integrate_region(
            "posterior", pymc_model.basic_RVs, pymc_model.potentials, self.model.improper, seed + 1
        )
        error = float(np.hypot(joint.error, prior.error))
        return LogEvidence(joint.log_evidence - prior.log_evidence, error)
