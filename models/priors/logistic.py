"""The hierarchical prior of logistic regression."""

import numpy as np
from scipy.special import logit

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.data.classes import ClassPoints
from bayeszoo.inference.families.logistic.problem import (
    LOG_SCALE_MEAN,
    LOG_SCALE_SD,
    LogisticProblem,
)
from bayeszoo.models.priors.base import Prior, build_layout, describe_units


class LogisticPrior(Prior):
    """Gaussian weights and intercepts with a log-normal scale, and the label noise ε.

    Args:
        epsilon: The fixed value of ε, or None if it is learned.
        ranks: Whether the weights apply to the normal scores of the features' ranks.
    """

    def __init__(
        self, data: ClassPoints, problem: LogisticProblem, epsilon: float | None, ranks: bool
    ) -> None:
        self.problem = problem
        self.epsilon = epsilon
        self.ranks = ranks
        variables = ["scale", "weights", "intercept"]
        if epsilon is None:
            variables.append("epsilon")
        class_dims = ["class"] if len(data.classes) > 2 else []
        dims = {"weights": ["feature", *class_dims], "intercept": class_dims}
        class_labels = [str(label) for label in data.classes]
        self.layout = build_layout(data, variables, dims, {"class": class_labels})

    def sample_parameters(self, count: int, rng: np.random.Generator) -> Draws:
        log_scale = rng.normal(LOG_SCALE_MEAN, LOG_SCALE_SD, count)
        prior_sds = self.problem.compute_prior_sds(log_scale).sds
        return self.problem.convert_to_draws(log_scale, rng.normal(0, prior_sds))

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        if self.epsilon is not None:
            return draws
        return draws | {"noise_odds": logit(draws["epsilon"] / self.problem.max_epsilon)}

    def compute_scalars(self, draws: Draws) -> Draws:
        """Compute every entry of a draw, with the heavy-tailed scale replaced by its log."""
        scalars = self.layout.compute_scalars(draws)
        log_scale = np.log(scalars.pop("scale"))
        return {"log scale": log_scale} | scalars

    def describe_settings(self, standardized: bool) -> dict[str, str]:
        units = "on ranks" if self.ranks else f"in {describe_units(standardized)}"
        noise = "learned" if self.epsilon is None else f"{self.epsilon:g}"
        return {"weights": f"of a learned scale, {units}", "label noise ε": noise}
