"""The exact posterior of a Bernoulli sequence under a Beta prior."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.expectations import Expectation, Moments
from bayeszoo.inference.core.model import Exact, Model
from bayeszoo.inference.data.tosses import Tosses
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.numerics.beta import BetaOrPointMass, TruncatedBeta
from bayeszoo.inference.utils.arguments import validate_integer

MAX_PREDICTED_TOSSES = 10**7  # bounds the length of the array that `predict_heads` returns


class Gain(NamedTuple):
    """The predictive probability of heads, decomposed as `prior` + `gain` × `error`."""

    prior: float
    gain: float
    error: float

    @property
    def prediction(self) -> float:
        return self.prior + self.gain * self.error


class ExactCoin(Exact):
    """The conjugate posterior of mu. The evidence has no binomial coefficient."""

    def __init__(self, model: Model, prior: BetaOrPointMass, tosses: Tosses) -> None:
        self.model = model
        self.prior = prior
        self.tosses = tosses
        self.heads = tosses.heads
        self.tails = tosses.tails
        self.log_evidence = float(prior.compute_log_marginal(self.heads, self.tails))
        self.posterior = prior.condition_on_counts(self.heads, self.tails)

    @property
    def accuracy(self) -> float:
        """The posterior mean of the log likelihood."""
        return float(self.posterior.compute_expected_log_likelihood(self.heads, self.tails))

    @cached_property
    def moments(self) -> dict[str, Moments]:
        mean = self.predict()
        return {"mu": Moments.from_raw_moments(mean, self.posterior.compute_raw_moments(mean))}

    def cdf(self, points: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"mu": self.posterior.cdf(points["mu"])}

    def draw(self, count: int, rng: np.random.Generator) -> Draws:
        """Sample `count` independent values of mu by inverting the posterior cdf."""
        return {"mu": self.posterior.ppf(rng.random(count))}

    def predict(self, X: Any = None) -> float:
        """Return the probability that the next toss is heads."""
        return self.model.predict({"mu": self.posterior.mean()}, X)

    def predict_heads(self, tosses: int) -> np.ndarray:
        """Return the probabilities of 0, 1, ..., `tosses` heads in `tosses` further tosses."""
        if validate_integer("tosses", tosses) > MAX_PREDICTED_TOSSES:
            raise InputError(f"can predict at most {MAX_PREDICTED_TOSSES:,} tosses, not {tosses:,}")
        heads = np.arange(int(tosses) + 1)
        log_binomial = -np.log1p(tosses) - betaln(heads + 1, tosses - heads + 1)
        return np.exp(log_binomial + self.posterior.compute_log_marginal(heads, tosses - heads))

    def gain(self) -> Gain:
        """Decompose the prediction as prior mean + gain × (frequency − prior mean)."""
        prior = self.prior
        if not isinstance(prior, TruncatedBeta) or prior.is_truncated:
            raise InputError(f"the gain is defined for an untruncated Beta prior, not for {prior}")
        toss_count = self.heads + self.tails
        prior_mean = float(prior.mean())
        frequency = self.heads / toss_count if toss_count else prior_mean
        gain = float(toss_count / (toss_count + prior.a + prior.b))
        return Gain(prior_mean, gain, frequency - prior_mean)

    def compute_log_evidence_path(self, row_counts: np.ndarray) -> np.ndarray:
        """Compute the log evidence of the first n tosses, for each n in `row_counts`."""
        heads = np.cumsum(np.append(0, self.tosses.get_sequence()))[row_counts]
        return self.prior.compute_log_marginal(heads, row_counts - heads)

    def compute_log_loo(self, rows: np.ndarray) -> np.ndarray:
        """Compute the leave-one-out log predictive probability of each toss in `rows`."""
        heads = self.model.observed(rows)
        loo_posterior = self.prior.condition_on_counts(self.heads - heads, self.tails - 1 + heads)
        return loo_posterior.compute_log_marginal(heads, 1 - heads)

    def build_predictive_expectations(self) -> list[Expectation]:
        """Return E[mu²] as a check target. E[mu], for one toss, is already among the moments."""
        _, second_moment, _, fourth_moment = self.posterior.compute_raw_moments(0.0).tolist()
        sd = max(fourth_moment - second_moment**2, 0.0) ** 0.5
        name = "P(next two are heads)"
        return [Expectation(name, "prediction", _predict_two_heads, second_moment, sd)]


def _predict_two_heads(draws: Draws) -> np.ndarray:
    return draws["mu"] ** 2
