"""The Beta-Bernoulli coin. Run this file for the lecture's challenge: what follows 1011001?"""

from typing import Any, Self

import numpy as np
from scipy import special

from bayeszoo.inference.core.draws import Draws, Layout
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import PointEstimate
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.data.tosses import Tosses
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.bernoulli.exact import ExactCoin
from bayeszoo.inference.numerics.beta import create_bias_prior
from bayeszoo.inference.utils.arguments import validate_integer
from bayeszoo.models.examples import LECTURE_TOSSES

MAX_POINTWISE_TOSSES = 1000
"""The cost of `pm.Bernoulli` grows with the tosses, so longer sequences use their counts."""


class Coin(Model[ExactCoin]):
    """Independent tosses with probability μ of heads, and μ ~ Beta(α, β) (de Vries).

    Args:
        tosses: A string such as "1011001" or "HTHH", or a sequence of 0s and 1s.
        alpha, beta: The prior's α and β. By default it is flat.
        between: Truncates the prior to the interval (low, high).
        bias: A fixed value of μ, which replaces the prior.
        positive: The name of outcome 1 in outputs.

    >>> round(bz.Coin("1011001").exact().predict(), 4)
    0.5556
    """

    title = "Coin"
    zoo_name = "Coin"
    rows_name = "tosses"
    step = "Slice"  # NUTS diverges when the posterior is concentrated at 0 or 1
    tune = 200

    def __init__(
        self,
        tosses: Any,
        alpha: float = 1,
        beta: float = 1,
        *,
        between: tuple[float, float] = (0, 1),
        bias: float | None = None,
        positive: Any = "heads",
    ) -> None:
        self.tosses = Tosses.from_sequence(tosses)
        self.prior = create_bias_prior(alpha, beta, between, bias)
        self.alpha = alpha
        self.beta = beta
        self.between = between
        self.bias = bias
        self.positive = positive
        self.heads = self.tosses.heads
        self.n = self.tosses.n
        self.layout = Layout({"mu": ()}, {"y": ["row"]})
        if self.n <= MAX_POINTWISE_TOSSES:
            self.coords = {"row": range(self.n)}

    def build(self) -> None:
        """μ ~ Beta(α, β), and each toss y ~ Bernoulli(μ)."""
        import pymc as pm

        from bayeszoo.inference.families.bernoulli.distributions import (
            add_bernoulli_sequence,
            add_truncated_beta,
        )

        if self.bias is not None:
            mu = pm.Deterministic("mu", pm.math.constant(np.float64(self.bias)))
        elif tuple(self.between) == (0, 1):
            mu = pm.Beta("mu", self.alpha, self.beta)
        else:  # pm.Truncated, with a normalizing constant that does not underflow
            mu = add_truncated_beta("mu", self.alpha, self.beta, *self.between)

        if self.n <= MAX_POINTWISE_TOSSES:
            pm.Bernoulli("y", mu, observed=self.observed(), dims="row")
        else:  # the same density, computed from the counts of heads and tails
            add_bernoulli_sequence("y", mu, self.tosses)

    def solve(self) -> ExactCoin:
        return ExactCoin(self, self.prior, self.tosses)

    @classmethod
    def example(cls) -> Self:
        return cls(LECTURE_TOSSES)

    @classmethod
    def from_counts(cls, heads: int, tosses: int, *prior: float, **options: Any) -> Self:
        """Model one sequence with `heads` in `tosses`. All such sequences have equal evidence."""
        return cls(Tosses.from_counts(heads, tosses), *prior, **options)

    def with_observed(self, y: Any) -> Self:
        return type(self)(y, **self.options)

    def update(self, tosses: Any) -> Self:
        """Return a coin with the same prior, and `tosses` appended to the data."""
        return self.with_observed(self.tosses.append_tosses(Tosses.from_sequence(tosses)))

    def take_first(self, count: int) -> Self:
        """Return a coin with the same prior, and only the first `count` tosses."""
        return self.with_observed(self.tosses.get_sequence()[: validate_integer("count", count)])

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments other than the data. The keys are part of the file format."""
        return {
            "alpha": self.alpha,
            "beta": self.beta,
            "between": self.between,
            "bias": self.bias,
            "positive": self.positive,
        }

    def get_state(self) -> dict[str, Any]:
        state = {"heads": self.heads, "n": self.n} | self.options
        if self.tosses.sequence is not None:
            state["tosses"] = self.tosses.sequence.astype(np.int8)
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            state.get("tosses", Tosses.from_counts(state["heads"], state["n"])),
            alpha=state["alpha"],
            beta=state["beta"],
            between=state["between"],
            bias=state["bias"],
            positive=state["positive"],
        )

    def describe_settings(self) -> dict[str, str]:
        return {
            "tosses": f"{self.n:,}",
            f"“{self.positive}”": f"{self.heads:,}",
            "prior": str(self.prior),
        }

    # NumPy implementations of what the graph defines, which avoid importing PyMC.

    def observed(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.tosses.get_observed(rows)

    def get_observations(self) -> Observations:
        return self.tosses.get_observations()

    def compute_log_likelihood(self, draws: Draws, rows: np.ndarray) -> np.ndarray:
        mu = draws["mu"][..., None]
        y = self.observed(rows)
        return special.xlogy(y, mu) + special.xlog1py(1 - y, -mu)

    def sample_prior(self, count: int, rng: np.random.Generator) -> Draws:
        return {"mu": self.prior.ppf(rng.random(count))}

    def simulate_observations(
        self, draws: Draws, rows: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(1, draws["mu"][..., None], (*draws["mu"].shape, len(rows)))

    def predict(self, draws: Draws, X: Any = None) -> float:
        _validate_no_features(X)
        return float(draws["mu"].mean())

    def sample_predictive(
        self, draws: Draws, X: Any, count: int, rng: np.random.Generator, mean: bool
    ) -> np.ndarray:
        _validate_no_features(X)
        return draws["mu"][:, None] if mean else self.simulate_observations(draws, np.zeros(1), rng)

    def find_modes(self, draws: Draws) -> tuple[PointEstimate, PointEstimate]:
        likelihood = self.prior.to_uniform().condition_on_counts(self.heads, self.tosses.tails)
        map_value, map_note = self.exact().posterior.find_mode()
        mle_value, mle_note = likelihood.find_mode()
        return (
            PointEstimate({"mu": np.asarray(map_value)}, map_note),
            PointEstimate({"mu": np.asarray(mle_value)}, mle_note),
        )


def _validate_no_features(X: Any) -> None:
    if X is not None:
        raise InputError("a coin has no features, so predict takes no X")


if __name__ == "__main__":
    from bayeszoo.cli import run_script

    run_script(Coin.example(), "coin", check_graph=True)
