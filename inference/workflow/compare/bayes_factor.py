"""A Bayes factor with its standard error, and its rounding and formatting."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.utils.display import format_superscript, format_with_error

JEFFREYS_SCALE = {0.0: "not worth mentioning", 0.5: "substantial", 1.0: "strong", 2.0: "decisive"}
"""The strength of evidence from each log₁₀ Bayes factor upwards."""

MAX_SIGNIFICANT_DIGITS = 4  # even for an exact value
MAX_FIXED_POINT_LOG10 = 5  # `str` uses scientific notation beyond 10^±5
# Standard errors of the natural log.
MAX_SYMMETRIC_ERROR = 0.3  # beyond it, "value ± error" misdescribes a log-normal error
MIN_MULTIPLICATIVE_ERROR = 0.02  # a smaller one does not affect a two-digit mantissa
MIN_DISPLAYED_ERROR = 1e-4  # a smaller one does not affect four significant digits


class ScientificNumber(NamedTuple):
    """The value `mantissa` × 10^`exponent`. The mantissa is text, to keep trailing zeros."""

    mantissa: str
    exponent: int


class BayesFactor(NamedTuple):
    """`log` is the natural log of the ratio of two evidences, and `error` its standard error."""

    log: float
    error: float

    @property
    def value(self) -> float:
        """The ratio itself, which may overflow to infinity."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log))

    @property
    def log10(self) -> float:
        """The base-10 logarithm of the ratio."""
        return self.log / float(np.log(10))

    @property
    def strength(self) -> str:
        """The category on Jeffreys' scale, for whichever model is favoured."""
        labels = [label for bound, label in JEFFREYS_SCALE.items() if abs(self.log10) >= bound]
        return labels[-1]

    @property
    def inverse(self) -> BayesFactor:
        """The reciprocal Bayes factor."""
        return BayesFactor(0.0 - self.log, self.error)  # unary minus would give −0.0

    def round_to_error(self) -> ScientificNumber:
        """Round the value so that its last digit is the first one that `error` affects."""
        if not math.isfinite(self.log):
            return ScientificNumber(str(self), 0)
        mantissa_error = max(
            10 ** (self.log10 % 1) * self.error, 10.0 ** (1 - MAX_SIGNIFICANT_DIGITS)
        )
        digit_count = max(1 - math.floor(math.log10(mantissa_error)), 1)
        mantissa, exponent = self._round_to_digits(digit_count)
        if -3 <= exponent < digit_count:  # a larger exponent would add insignificant zeros
            decimal_count = digit_count - 1 - exponent
            return ScientificNumber(f"{float(mantissa) * 10.0**exponent:.{decimal_count}f}", 0)
        return ScientificNumber(mantissa, exponent)

    def _round_to_digits(self, digit_count: int) -> ScientificNumber:
        """Round the value to `digit_count` significant digits, without overflow."""
        mantissa, carry = f"{10 ** (self.log10 % 1):.{digit_count - 1}e}".split("e")
        return ScientificNumber(mantissa, math.floor(self.log10) + int(carry))

    def __str__(self) -> str:
        if np.isinf(self.log):
            return "infinite" if self.log > 0 else "0"
        if abs(self.log10) > MAX_FIXED_POINT_LOG10 or self.error > MAX_SYMMETRIC_ERROR:
            mantissa, exponent = self._round_to_digits(2)
            text = f"{mantissa} × 10{format_superscript(exponent)}"
            if self.error > MIN_MULTIPLICATIVE_ERROR:
                text += f", within a factor of {np.exp(self.error):.3g}"
            return text
        if self.error < MIN_DISPLAYED_ERROR:
            return f"{self.value:.4g}"
        return format_with_error(self.value, self.value * self.error, 12)
