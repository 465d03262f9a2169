"""The summary of the coin."""

from fractions import Fraction

import numpy as np

from bayeszoo.inference.core.model import Posterior, Summary
from bayeszoo.inference.numerics.beta import TruncatedBeta
from bayeszoo.inference.utils.display import format_count
from bayeszoo.models.coin import Coin

MIN_DECIMALS = 4
MIN_FIXED_POINT_PROBABILITY = 1e-3
"""A smaller probability is shown with significant digits."""
MAX_DENOMINATOR = 9999
"""A fraction with a larger denominator is not shown."""


def summarize_coin(posterior: Posterior[Coin]) -> Summary:
    """Report the exact probability of heads on the next toss, and a 95% interval for μ."""
    coin = posterior.model
    exact = coin.exact()
    probability = exact.predict()
    low, high = exact.posterior.ppf([0.025, 0.975]).tolist()
    decimals = MIN_DECIMALS if high == low else max(MIN_DECIMALS, 2 - int(np.log10(high - low)))
    tosses = format_count(coin.n, "toss", "tosses")
    sentence = (
        f"With “{coin.positive}” in {coin.heads:,} of {tosses}, the probability of "
        f"“{coin.positive}” next is {_format_prediction(coin, probability, decimals)}."
    )
    if high > low:
        sentence += (
            f" The bias is between {low:#.{decimals - 1}g} and {high:#.{decimals - 1}g}, "
            f"with 95% probability."
        )
    metrics = {"positive": coin.positive, "p_heads": probability, "interval_95": [low, high]}
    return Summary(sentence, metrics)


def _format_prediction(coin: Coin, probability: float, decimals: int) -> str:
    """Format `probability`, preceded by its exact fraction if the prior is an untruncated Beta."""
    if probability > MIN_FIXED_POINT_PROBABILITY:
        text = f"{probability:.{decimals}f}"
    else:
        text = f"{probability:.4g}"
    prior = coin.prior
    if not isinstance(prior, TruncatedBeta) or (prior.low, prior.high) != (0, 1):
        return text
    alpha = Fraction(float(prior.a))
    beta = Fraction(float(prior.b))
    fraction = (alpha + coin.heads) / (alpha + beta + coin.n)
    return f"{fraction} = {text}" if fraction.denominator <= MAX_DENOMINATOR else text
