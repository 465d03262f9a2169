"""Neal's classifier with label noise. Run this file to fit it to points with a tenth flipped."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.results import Estimator, PointEstimate
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.hyperplane.sampler.rejection import Rejection
from bayeszoo.inference.numerics.beta import (
    PARAMETER_RANGE,
    BetaOrPointMass,
    PointMass,
    TruncatedBeta,
)
from bayeszoo.inference.utils.arguments import validate_pair, validate_range, validate_real
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import noisy_points
from bayeszoo.models.likelihoods.hyperplane import HyperplaneLikelihood
from bayeszoo.models.priors.hyperplane import HyperplanePrior, PriorName, add_naive_offset
from bayeszoo.models.solvers.hyperplane import NO_GRADIENT_REASON, HyperplaneSolver

if TYPE_CHECKING:
    from bayeszoo.inference.families.hyperplane.exact.posterior import ExactClassifier
    from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler

MAX_EPSILON = 0.5
"""(sign, ε) and (−sign, 1 − ε) have the same likelihood, so ε is identified only below ½."""


class NoisyClassifier(TableModel[LabelledPoints, "ExactClassifier"]):
    """The hard classifier, with each label then flipped with probability ε (Neal, NIPS 2004).

    The likelihood is piecewise constant, with no gradient, and can have several modes.

    Args:
        epsilon: ε, or None to learn it.
        epsilon_prior: The Beta prior of a learned ε. It is truncated to (0, ½), since above ½ the
            same boundary facing the other way would fit equally well.
        X, y, radius, prior, standardize, positive: As in `bz.HardClassifier`.

    >>> round(bz.NoisyClassifier.example().exact().moments["epsilon"].mean, 1)
    0.1
    """

    title = "Noisy linear classifier"
    zoo_name = "NoisyClassifier"
    no_gradient = NO_GRADIENT_REASON
    likelihood: HyperplaneLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        epsilon: float | None = None,
        epsilon_prior: tuple[float, float] = (1, 1),
        radius: float | None = 3,
        prior: PriorName = "corrected",
        standardize: bool = True,
        *,
        positive: Any = None,
    ) -> None:
        alpha, beta = (
            validate_range("epsilon_prior", value, *PARAMETER_RANGE)
            for value in validate_pair("epsilon_prior", epsilon_prior)
        )
        self.epsilon_prior = (alpha, beta)
        self.epsilon = None if epsilon is None else validate_real("epsilon", epsilon)
        noise: BetaOrPointMass
        if self.epsilon is None:
            noise = TruncatedBeta(alpha, beta, high=MAX_EPSILON)
        elif 0 <= self.epsilon < MAX_EPSILON:
            noise = PointMass(self.epsilon)
        else:
            raise InputError(f"epsilon must be at least 0 and below {MAX_EPSILON}, not {epsilon}")
        data = LabelledPoints.from_data(X, y, standardize, positive)
        boundary_prior = HyperplanePrior(data, radius, prior, noise)
        likelihood = HyperplaneLikelihood(boundary_prior.problem)
        super().__init__(data, boundary_prior, likelihood, standardize)
        self.radius = boundary_prior.radius
        self.prior_name = prior
        self.problem = boundary_prior.problem
        self.solver = HyperplaneSolver(self, self.problem)
        self.tune = self.solver.tune
        self.longest_chain = self.solver.max_chain_length
        self.rules_out_data = self.epsilon == 0

    def build(self) -> None:
        """y is positive where sign·(u·x − r) > 0, and is then flipped with probability ε."""
        import pymc as pm
        import pytensor.tensor as pt

        x = self.data.points
        dimension = self.data.dimension
        radius = np.float64(self.radius)

        # The free variables are sign·u and sign·r, so none is discrete. CustomDist only sets their
        # starting point. A normalized Gaussian vector is uniform on the sphere.
        direction = pm.CustomDist(
            "direction",
            dist=lambda size: pm.Normal.dist(0, 1, size=dimension),
            support_point=self.solver.build_initial_direction,
            dims="feature",
        )
        if self.prior_name == "corrected":  # r ~ Uniform(0, radius)
            offset = pm.CustomDist(
                "offset",
                dist=lambda size: pm.Uniform.dist(-radius, radius, size=size),
                support_point=self.solver.build_initial_offset,
            )
        else:  # p(r) ∝ r^(dimension − 1), so that r·u is uniform in the ball
            offset = add_naive_offset(radius, dimension, self.solver.build_initial_offset)

        norm = pt.sqrt(pt.sum(direction**2))
        normal = pm.Deterministic("normal", direction / norm, dims="feature")
        r = pm.Deterministic("r", abs(offset))
        sign = pm.Deterministic("sign", pt.where(offset < 0, -1.0, 1.0))
        u = pm.Deterministic("u", sign * normal, dims="feature")
        pm.Deterministic("w", u / r, dims="feature")

        if self.epsilon is None:
            beta = pm.Beta.dist(*self.epsilon_prior)
            epsilon = pm.Truncated("epsilon", beta, 0, MAX_EPSILON, default_transform=None)
        else:
            epsilon = np.float64(self.epsilon)

        is_positive = sign * (pt.sum(x * u, axis=-1) - r) > 0  # x @ u takes seconds to compile
        probability = pt.where(is_positive, 1 - epsilon, epsilon)
        pm.Bernoulli("y", probability, observed=self.observed(), dims="row")
        self.solver.register_step_method()

    @classmethod
    def example(cls) -> Self:
        return cls(*noisy_points(), standardize=False)

    def solve(self) -> ExactClassifier:
        return self.solver.compute_exact_posterior()

    def rejection_sample(self, proposals: int = 200, seed: int | None = 0) -> Rejection:
        """Run Neal's sampler: draw `proposals` prior boundaries, and accept by the likelihood."""
        return self.solver.run_rejection_sampler(proposals, seed)

    def iterate_chain(self, rng: np.random.Generator, tune: int) -> Iterator[Draws]:
        return self.sampler.iterate_chain(rng, tune)

    def estimators(self) -> dict[str, Estimator]:
        return self.solver.get_estimators()

    def find_modes(self, draws: Draws) -> tuple[PointEstimate, PointEstimate]:
        return self.solver.find_modes(draws)

    @property
    def sampler(self) -> HyperplaneSampler:
        return self.solver.sampler

    @property
    def positive(self) -> Any:
        """The label whose probability `predict` returns, if there are two classes."""
        return self.data.positive

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of their integer codes."""
        return self.likelihood.classes

    def describe_settings(self) -> dict[str, str]:
        return super().describe_settings() | {"label noise ε": str(self.problem.noise)}

    @property
    def options(self) -> dict[str, Any]:
        return {
            "epsilon": self.epsilon,
            "epsilon_prior": self.epsilon_prior,
            "radius": self.radius,
            "prior": self.prior_name,
            "standardize": self.standardize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            LabelledPoints.from_state(state),
            None,
            epsilon=state["epsilon"],
            epsilon_prior=state["epsilon_prior"],
            radius=state["radius"],
            prior=state["prior"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(NoisyClassifier.example(), "noisy_classifier", check_graph=True)
