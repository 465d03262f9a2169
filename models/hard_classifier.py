"""Neal's hard linear classifier. Run this file to fit it to the demonstration's twelve points."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.results import Estimator, PointEstimate
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.families.hyperplane.sampler.rejection import Rejection
from bayeszoo.inference.numerics.beta import PointMass
from bayeszoo.models.base import TableModel
from bayeszoo.models.examples import separable_points
from bayeszoo.models.likelihoods.hyperplane import HyperplaneLikelihood
from bayeszoo.models.priors.hyperplane import HyperplanePrior, PriorName, add_naive_offset
from bayeszoo.models.solvers.hyperplane import NO_GRADIENT_REASON, HyperplaneSolver

if TYPE_CHECKING:
    from bayeszoo.inference.families.hyperplane.exact.posterior import ExactClassifier
    from bayeszoo.inference.families.hyperplane.sampler.chain import HyperplaneSampler


class HardClassifier(TableModel[LabelledPoints, "ExactClassifier"]):
    """Some hyperplane decides every label, with no exceptions (Neal, NIPS 2004).

    The boundary's closest point to the origin is r·u, with u uniform on the sphere and r uniform
    below the radius. The likelihood is 0 or 1, with no gradient, and most starts are impossible.

    Args:
        X, y: The features, as an array or a data frame, and a label of two values for each row.
        radius: The boundary's greatest distance from the origin. None covers the data.
        prior: "naive" is Neal's first attempt, uniform over the ball, with no density at r = 0.
        standardize: Whether to centre each feature and divide it by its sd.
        positive: The positive label. By default it is the greater.

    >>> model = bz.HardClassifier([[-1, 0], [1, 0]], [0, 1], standardize=False)
    >>> round(np.exp(model.exact().log_evidence).item(), 4)  # 2 / (2π · 3)
    0.1061
    """

    title = "Hard linear classifier"
    zoo_name = "HardClassifier"
    no_gradient = NO_GRADIENT_REASON
    rules_out_data = True
    likelihood: HyperplaneLikelihood

    def __init__(
        self,
        X: Any,
        y: Any,
        radius: float | None = 3,
        prior: PriorName = "corrected",
        standardize: bool = True,
        *,
        positive: Any = None,
    ) -> None:
        data = LabelledPoints.from_data(X, y, standardize, positive)
        boundary_prior = HyperplanePrior(data, radius, prior, noise=PointMass(0.0))
        likelihood = HyperplaneLikelihood(boundary_prior.problem)
        super().__init__(data, boundary_prior, likelihood, standardize)
        self.radius = boundary_prior.radius
        self.prior_name = prior
        self.problem = boundary_prior.problem
        self.solver = HyperplaneSolver(self, self.problem)
        self.tune = self.solver.tune
        self.longest_chain = self.solver.max_chain_length

    def build(self) -> None:
        """u is uniform on the sphere, sign is ±1, and y is positive where sign·(u·x − r) > 0."""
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

        is_positive = sign * (pt.sum(x * u, axis=-1) - r) > 0  # x @ u takes seconds to compile
        pm.Bernoulli("y", pt.where(is_positive, 1.0, 0.0), observed=self.observed(), dims="row")
        self.solver.register_step_method()

    @classmethod
    def example(cls) -> Self:
        return cls(*separable_points(), standardize=False)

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

    @property
    def options(self) -> dict[str, Any]:
        return {"radius": self.radius, "prior": self.prior_name, "standardize": self.standardize}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            LabelledPoints.from_state(state),
            None,
            radius=state["radius"],
            prior=state["prior"],
            standardize=state["standardize"],
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(HardClassifier.example(), "hard_classifier", check_graph=True)
