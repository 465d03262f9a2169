"""The means, sds and quantiles of an exact posterior, each as an expectation to be checked."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayeszoo.inference.core.draws import Draws

type Scalars = Callable[[Draws], Draws]

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Moments(NamedTuple):
    """A scalar's posterior mean, standard deviation and fourth central moment."""

    mean: float
    sd: float
    fourth: float

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> Moments:
        mean = float(draws.mean())
        return cls(mean, float(draws.std()), float(np.mean((draws - mean) ** 4)))

    @classmethod
    def from_raw_moments(cls, centre: float, raw: ArrayLike) -> Moments:
        """From E[(x − centre)^p] for p = 1..4. A centre near the mean avoids cancellation."""
        first, second, third, fourth = np.asarray(raw, dtype=float).tolist()
        fourth += -4 * first * third + 6 * first**2 * second - 3 * first**4
        return cls(float(centre + first), max(second - first**2, 0.0) ** 0.5, max(fourth, 0.0))


class Expectation(NamedTuple):
    """A function of the draws whose posterior mean and standard deviation are known exactly.

    `function` reads the result of `source`, which a check computes once for all that share it.
    """

    quantity: str
    statistic: Literal["mean", "sd", "quantile", "prediction"]
    function: Callable[[Any], np.ndarray]
    mean: float
    sd: float
    source: Callable[[Draws], Any] = dict


def build_moment_expectations(
    compute_scalars: Scalars, moments: Mapping[str, Moments]
) -> list[Expectation]:
    """Return expectations for the mean and the variance of each scalar in `moments`."""
    expectations = []
    for name, (mean, sd, fourth) in moments.items():
        squared_deviation = partial(_compute_squared_deviation, name, mean)
        squared_deviation_sd = max(fourth - sd**4, 0.0) ** 0.5
        expectations += [
            Expectation(f"mean of {name}", "mean", itemgetter(name), mean, sd, compute_scalars),
            Expectation(
                f"sd of {name}",
                "sd",
                squared_deviation,
                sd**2,
                squared_deviation_sd,
                compute_scalars,
            ),
        ]
    return expectations


def build_scalar_expectations(
    compute_scalars: Scalars, moments: Mapping[str, Moments], exact_scalars: Draws, cdf: Scalars
) -> list[Expectation]:
    """Return expectations for the mean, the variance and the quantiles of each scalar.

    A quantile is checked as P(scalar ≤ threshold), which is also defined for distributions with
    atoms or disjoint support. The thresholds are sample quantiles of `exact_scalars`.
    """
    thresholds = {
        name: _choose_thresholds(values.ravel()) for name, values in exact_scalars.items()
    }
    cdf_values = cdf(thresholds)
    expectations = []
    for name in moments:
        expectations += build_moment_expectations(compute_scalars, {name: moments[name]})
        probabilities = np.clip(cdf_values[name], 0, 1).tolist()
        for threshold, probability in zip(thresholds[name], probabilities, strict=True):
            quantity = f"P({name} ≤ {threshold:.6g})"
            indicator = partial(_is_below_threshold, name, threshold)
            sd = (probability * (1 - probability)) ** 0.5
            expectations.append(
                Expectation(quantity, "quantile", indicator, probability, sd, compute_scalars)
            )
    return expectations


def _choose_thresholds(values: np.ndarray) -> np.ndarray:
    """Return the QUANTILES of `values`, except those that tie with a value to rounding."""
    quantiles = np.quantile(values, QUANTILES, method="midpoint")
    tie_counts = np.isclose(values[:, None], quantiles, rtol=1e-14, atol=1e-300).sum(axis=0)
    return np.unique(quantiles[tie_counts == 0])


def _is_below_threshold(name: str, threshold: float, scalars: Draws) -> np.ndarray:
    return scalars[name] <= threshold


def _compute_squared_deviation(name: str, mean: float, scalars: Draws) -> np.ndarray:
    return (scalars[name] - mean) ** 2
