"""The prior of Neal's classifiers, over a hyperplane and the label noise ε."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.points import LabelledPoints
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.hyperplane.problem import BoundaryProblem
from bayeszoo.inference.numerics.beta import BetaOrPointMass
from bayeszoo.inference.utils.arguments import validate_positive
from bayeszoo.models.priors.base import Prior, build_layout, describe_units

type PriorName = Literal["corrected", "naive"]
type SupportPoint = Callable[[Any, Any], Any]

LECTURE_RADIUS = 3


class HyperplanePrior(Prior):
    """A hyperplane normal·x = offset, and the probability ε that a label is flipped.

    This is the oriented form of Neal's variables: normal = sign·u, offset = sign·r and w = u / r.

    Args:
        radius: The upper bound of r. None selects the lecture's, or the largest norm of a row if
            that is greater.
        name: "corrected" for a uniform r, or "naive" for a point r·u that is uniform in the ball.
        noise: The distribution of ε.
    """

    def __init__(
        self, data: LabelledPoints, radius: float | None, name: PriorName, noise: BetaOrPointMass
    ) -> None:
        if name not in ("corrected", "naive"):
            raise InputError(f"prior must be 'corrected' or 'naive', not {name!r}")
        if radius is None:
            radius = np.linalg.norm(data.points, axis=1).max(initial=LECTURE_RADIUS)
        self.radius = validate_positive("radius", radius)
        self.name = name
        self.problem = BoundaryProblem(data, self.radius, name == "naive", noise)
        variables = ["normal", "offset"]
        if self.problem.fixed_epsilon is None:
            variables.append("epsilon")
        dims = {vector: ["feature"] for vector in ("direction", "normal", "u", "w")}
        self.layout = build_layout(data, variables, dims)

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        epsilon = self.problem.noise.ppf(rng.random(count))
        return self.problem.build_draws(self.problem.sample_prior_planes(count, rng), epsilon)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Add Neal's variables, and the Gaussian `direction`, whose norm is chi-distributed."""
        normal = draws["normal"]
        offset = draws["offset"]
        norm = np.sqrt(rng.chisquare(self.problem.data.dimension, offset.shape))
        sign = np.where(offset < 0, -1.0, 1.0)
        r = abs(offset)
        u = normal * sign[..., None]
        direction = normal * norm[..., None]
        return draws | {"direction": direction, "r": r, "u": u, "sign": sign, "w": u / r[..., None]}

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        units = describe_units(standardized)
        return {"boundary prior": f"{self.name}, within {self.radius:g} of the origin in {units}"}


def add_naive_offset(radius: float, dimension: int, support_point: SupportPoint) -> Any:
    """Add `offset`, with density ∝ |offset|^(dimension − 1) on (−radius, radius), to the graph."""
    import pymc as pm
    import pytensor.tensor as pt

    def build_distribution(size: Any) -> Any:
        uniform = pm.Uniform.dist(-1, 1, size=size)
        return radius * pt.sign(uniform) * pt.abs(uniform) ** (1 / dimension)

    def build_log_density(offset: Any) -> Any:
        log_kernel = (dimension - 1) * pt.log(pt.abs(offset) / radius) if dimension > 1 else 0
        log_density = log_kernel + np.log(dimension / 2 / radius)
        return pt.switch(pt.abs(offset) < radius, log_density, -np.inf)

    return pm.CustomDist(
        "offset", dist=build_distribution, logp=build_log_density, support_point=support_point
    )
