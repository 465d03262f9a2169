"""Inference for Neal's hard and noisy classifiers. The numba kernels are imported on first use."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Estimator, PointEstimate
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.families.hyperplane.sampler.rejection import Rejection, rejection_sample
from bayeszoo.inference.numerics.beta import BetaOrPointMass
from bayeszoo.inference.utils.arguments import create_rng, validate_integer
from bayeszoo.inference.workflow.fit import fit

if TYPE_CHECKING:
    from bayeszoo.inference.families.hyperplane.exact.posterior import ExactClassifier
    from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler

NO_GRADIENT_REASON = "the likelihood is a step function of the boundary, so its gradient is 0"
MAX_CHAIN_MULTIPLICATIONS = 2e11
"""The cost of the longest default chain: about a minute."""
MAX_EXACT_DIMENSION = 2
MIN_INITIAL_OFFSET = 1e-300
"""Replaces an initial offset of 0, where the naive prior has zero density."""


class HyperplaneSolver:
    """The exact posterior, samplers, evidence estimator and modes of `model`."""

    def __init__(self, model: Model[ExactClassifier], problem: BoundaryProblem) -> None:
        self.model = model
        self.problem = problem

    @property
    def tune(self) -> int:
        """The number of warm-up draws per chain."""
        dimension = self.problem.data.dimension
        return 180 if dimension <= 2 else 400 + 30 * dimension

    @property
    def max_chain_length(self) -> float:
        """The number of draws that costs MAX_CHAIN_MULTIPLICATIONS."""
        dimension = self.problem.data.dimension
        return MAX_CHAIN_MULTIPLICATIONS / (1 + self.model.n * dimension * (dimension + 25))

    @cached_property
    def sampler(self) -> HyperplaneSampler:
        from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler

        return HyperplaneSampler(self.problem)

    def compute_exact_posterior(self) -> ExactClassifier:
        from bayeszoo.inference.families.hyperplane.exact.posterior import ExactClassifier

        return ExactClassifier(self.model, self.problem, lambda: self.sampler.separator)

    def run_rejection_sampler(self, proposals: int, seed: int | None) -> Rejection:
        """Draw `proposals` boundaries from the prior, and accept each by its likelihood."""
        count = validate_integer("proposals", proposals, minimum=1)
        return rejection_sample(self.problem, count, create_rng(seed))

    def get_estimators(self) -> dict[str, Estimator]:
        from bayeszoo.inference.families.hyperplane.evidence.tempering import (
            estimate_evidence_by_tempering,
        )

        return {
            "tempering": partial(
                estimate_evidence_by_tempering, self.model, self.sampler, partial(fit, self.model)
            )
        }

    def find_modes(self, draws: Draws) -> tuple[PointEstimate, PointEstimate]:
        """Return the MAP and maximum-likelihood estimates: a boundary with the fewest errors.

        The two differ only in ε, because the likelihood and both priors, in Neal's variables, are
        constant within a cell of the arrangement.
        """
        problem = self.problem
        if problem.data.dimension <= MAX_EXACT_DIMENSION:
            plane, error_count = self.model.exact().find_best_boundary()
            note = f"a plateau: every boundary with {error_count:,} errors, the fewest, is as good"
        else:
            planes = problem.extract_planes(draws)
            error_counts = problem.count_errors(planes)
            plane = planes[error_counts.argmin()]
            error_count = int(error_counts.min())
            note = f"a plateau: the best draw, with {error_count:,} errors; a better one may exist"

        def build_estimate(noise_prior: BetaOrPointMass) -> PointEstimate:
            noise_posterior = noise_prior.condition_on_counts(
                error_count, self.model.n - error_count
            )
            epsilon, epsilon_note = noise_posterior.find_mode()
            values = problem.build_draws(plane, np.asarray(epsilon))
            return PointEstimate(values, f"{note}; ε is {epsilon_note}" if epsilon_note else note)

        return build_estimate(problem.noise), build_estimate(problem.noise.to_uniform())

    @cached_property
    def initial_plane(self) -> np.ndarray:
        """A plane (normal, offset / radius) of positive posterior density, if one exists.

        For inseparable data it is a prior draw, so that the graph can still be built.
        """
        if self.model.rules_out_data:
            with suppress(InputError):
                plane = self.sampler.separator.copy()
                plane[-1] = plane[-1] or MIN_INITIAL_OFFSET
                return plane
        return self.problem.sample_prior_planes(1, create_rng(0))[0]

    # PyMC is given support points, because pm.sample_smc would put every particle at an initval.

    def build_initial_direction(self, variable: Any, size: Any) -> Any:
        """Build the support point of the PyMC variable `direction`."""
        return variable.zeros_like() + self.initial_plane[:-1]

    def build_initial_offset(self, variable: Any, size: Any) -> Any:
        """Build the support point of the PyMC variable `offset`."""
        return variable.zeros_like() + self.initial_plane[-1] * self.problem.radius

    def register_step_method(self) -> None:
        """Make `pm.sample` select the hyperplane step for the complete PyMC model in context."""
        from bayeszoo.inference.families.hyperplane.sampler.pymc_step import tag_free_variables

        tag_free_variables(self.model, self.sampler, self.initial_plane)
