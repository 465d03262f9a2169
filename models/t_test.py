"""The default Bayesian t-test. Run this file to estimate the difference between two groups."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.data.formula_columns import validate_numeric_column
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.anova.contrast import EFFECT_SIZE_BOUNDS, Contrast
from bayeszoo.inference.families.anova.exact.contrast import ExactContrast
from bayeszoo.inference.families.anova.reference_priors import REFERENCE_PRIOR_DESCRIPTION
from bayeszoo.inference.families.anova.sampler import iterate_contrast_chain
from bayeszoo.inference.utils.arguments import validate_real
from bayeszoo.models.default_test_model import DefaultTestModel, validate_prior_scale

DEFAULT_SCALE = 2**0.5 / 2
"""The conventional "medium" scale of the Cauchy prior on δ."""


class TTest(DefaultTestModel[ExactContrast]):
    """Gaussian data whose mean, or difference of means, is `mu` + σδ (Rouder et al. 2009).

    The effect size δ has a Cauchy prior, and two groups share their sd σ. The priors on σ and on
    the overall mean are nearly flat, so the evidence means something only beside that of another
    default model of the same data. `bz.t_test` makes that comparison.

    Args:
        x, y: One sample, or two. A difference is x − y.
        paired: Whether the nth value of `x` goes with the nth of `y`.
        alternative: "two-sided", or "greater" or "less" for the sign of δ.
        scale: That of the Cauchy prior. 0 fixes δ at 0, which is the null hypothesis.
        mu: The mean, or the difference, when δ is 0.

    >>> round(bz.TTest([0.9, 2.3, 1.6, 1.1, -0.2, 1.4]).exact().moments["delta"].mean, 1)
    1.1
    """

    title = "t-test"
    zoo_name = "TTest"

    def __init__(
        self,
        x: Any,
        y: Any = None,
        paired: bool = False,
        *,
        alternative: str = "two-sided",
        scale: float = DEFAULT_SCALE,
        mu: float = 0.0,
    ) -> None:
        if not isinstance(alternative, str) or alternative not in EFFECT_SIZE_BOUNDS:
            raise InputError(
                f"alternative must be one of {list(EFFECT_SIZE_BOUNDS)}, not {alternative!r}"
            )
        if not isinstance(paired, bool | np.bool_):
            raise InputError(f"paired must be True or False, not {paired!r}")
        self.paired = bool(paired)
        self.alternative = alternative
        self.mu = validate_real("mu", mu)
        self.scale = validate_real("scale", scale)
        if self.scale != 0:
            self.scale = validate_prior_scale("scale", scale)
        self.x = validate_numeric_column("x", x)
        self.y = None if y is None else validate_numeric_column("y", y)
        samples = [self.x] if self.y is None else [self.x, self.y]
        max_magnitude = max(np.abs(sample).max(initial=0) for sample in samples)
        if paired:
            _validate_pairs(x, y)
            samples = [samples[0] - samples[1]]
        sizes = [len(sample) for sample in samples]
        if min(sizes) < 1 or sum(sizes) <= len(samples):
            raise InputError(f"a t-test needs 2 values, or 3 in two groups, and was given {sizes}")
        self.contrast = Contrast(samples, self.mu, max_magnitude)
        super().__init__(self.contrast.y, self.contrast.reference_prior)
        effect_names = ["delta"] if self.scale else []
        self.layout = Layout(dict.fromkeys(effect_names + self.reference_prior.names, ()))

    def build(self) -> None:
        import pymc as pm

        scale = np.float64(self.scale)
        if not scale:
            delta = 0.0
        elif self.alternative == "two-sided":
            delta = pm.Cauchy("delta", 0, scale)
        elif self.alternative == "greater":
            delta = pm.Truncated("delta", pm.Cauchy.dist(0, scale), lower=np.float64(0))
        else:
            delta = pm.Truncated("delta", pm.Cauchy.dist(0, scale), upper=np.float64(0))
        intercept, sigma = self.reference_prior.build_variables()
        difference = pm.Deterministic("difference", np.float64(self.mu) + sigma * delta)
        pm.Normal("y", intercept + difference * self.contrast.code, sigma, observed=self.response)

    @classmethod
    def example(cls) -> Self:
        rng = np.random.default_rng(0)
        return cls(rng.normal(11.5, 2, 18), rng.normal(10, 2, 22))

    def solve(self) -> ExactContrast:
        return ExactContrast(self, self.contrast, self.scale, self.alternative)

    def iterate_gibbs_chain(self, rng: np.random.Generator) -> Iterator[Draws]:
        return iterate_contrast_chain(self.contrast, self.scale, self.alternative, rng)

    def _compute_difference(self, draws: Draws) -> np.ndarray:
        """Compute mu + σδ for each draw."""
        return self.mu + np.exp(draws["log_sigma"]) * draws.get("delta", 0)

    def add_derived_variables(self, draws: Draws, rng: np.random.Generator) -> Draws:
        difference = self._compute_difference(draws)
        return super().add_derived_variables(draws, rng) | {"difference": difference}

    def compute_mean(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        intercept = np.asarray(draws.get("intercept", 0))[..., None]
        return intercept + self._compute_difference(draws)[..., None] * self.contrast.code[rows]

    def compute_scalars(self, draws: Draws) -> Draws:
        return {name: draws[name] for name in self.layout.shapes if name != "intercept"}

    def get_predictors(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"group": self.contrast.code[rows]} if self.contrast.is_two_sample else {}

    def predict(self, draws: Draws, X: Any = None) -> Any:
        """Compute the mean of one sample or of the paired differences, or the two groups' means."""
        if X is not None:
            raise InputError("X must be None, since a t-test has no features")
        means = self.compute_mean(draws, np.array([0, -1])).mean(axis=0)
        return means if self.contrast.is_two_sample else float(means[0])

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        min_angle, max_angle = np.arctan(EFFECT_SIZE_BOUNDS[self.alternative])
        angles = rng.uniform(min_angle, max_angle, count)  # a uniform angle has a Cauchy tangent
        draws = {"delta": self.scale * np.tan(angles)} if self.scale else {}
        return draws | self.reference_prior.sample_variables(count, rng)

    @cached_property
    def coefficients(self) -> dict[str, dict[str, float]]:
        draws = self.exact().reference
        quantities = {}
        if self.scale:
            quantities[self.estimand] = self._compute_difference(draws)
            quantities["δ"] = draws["delta"]
        quantities["σ"] = np.exp(draws["log_sigma"])
        summaries = {}
        for name, values in quantities.items():
            low, high = np.quantile(values, [0.025, 0.975]).tolist()
            summaries[name] = {"mean": values.mean(), "sd": values.std(), "low": low, "high": high}
        return summaries

    @property
    def estimand(self) -> str:
        """The name of the quantity that is tested."""
        return "mean" if self.y is None else "mean difference x − y"

    def describe_settings(self) -> dict[str, str]:
        if self.contrast.is_two_sample:
            data = f"groups of {len(self.x):,} and {self.n - len(self.x):,} with one sd"
        else:
            data = f"{self.n:,} {'pairs' if self.paired else 'values'}"
        side = {"greater": " above 0", "less": " below 0"}.get(self.alternative, "")
        return {
            "data": data,
            self.estimand: f"{self.mu:g} + σδ" if self.mu else "σδ",
            "δ": f"Cauchy(0, {self.scale:.3g}){side}" if self.scale else "0",
            "the overall mean and log σ"
            if self.contrast.is_two_sample
            else "log σ": REFERENCE_PRIOR_DESCRIPTION,
        }

    def with_scaled_prior(self, factor: float) -> Self:
        model = self.from_state(self.get_state())
        model.scale *= factor
        return model

    def with_observed(self, y: np.ndarray) -> Self:
        first_sample, second_sample = (
            np.split(y, [len(self.x)]) if self.contrast.is_two_sample else (y, None)
        )
        samples = {"x": first_sample, "y": second_sample, "paired": False}
        return self.from_state(self.get_state() | samples)

    def get_state(self) -> dict[str, Any]:
        return {
            "x": self.x,
            "y": self.y,
            "paired": self.paired,
            "alternative": self.alternative,
            "scale": self.scale,
            "mu": self.mu,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            state["x"],
            state["y"],
            paired=state["paired"],
            alternative=state["alternative"],
            scale=state["scale"],
            mu=state["mu"],
        )


def _validate_pairs(x: Any, y: Any) -> None:
    """Raise InputError unless `x` and `y` can be paired by position."""
    if y is None or len(x) != len(y):
        raise InputError("a paired test needs x and y of the same length")
    both_indexed = hasattr(x, "reindex") and hasattr(y, "reindex")
    if both_indexed and not x.index.equals(y.index) and x.index.isin(y.index).all():
        raise InputError(
            "x and y have the same index in different orders, and values are paired by position; "
            "sort both, or pass arrays"
        )


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(TTest.example(), "t_test")
