"""Validated coin tosses, from a string, a sequence or counts."""

import re
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.data.observations import Observations
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_integer

MAX_SEQUENCE_LENGTH = 10**8  # tosses; as integers they take 800 MB
MAX_TOSS_COUNT = 10**12  # tosses; above it the Beta log density is inaccurate


class Tosses(NamedTuple):
    """`heads` in `n` tosses. `sequence` is True for heads, or None if the order is unknown."""

    heads: int
    n: int
    sequence: np.ndarray | None = None

    @classmethod
    def from_sequence(cls, tosses: Any) -> Tosses:
        """Parse `tosses`, a string or a sequence. A `Tosses` is returned unchanged."""
        if isinstance(tosses, Tosses):
            return tosses
        sequence = _parse_sequence(tosses)
        return cls(int(sequence.sum()), len(sequence), sequence)

    @classmethod
    def from_counts(cls, heads: int, tosses: int) -> Tosses:
        """Validate the counts of `heads` and of all `tosses`, whose order is unknown."""
        head_count = validate_integer("heads", heads)
        toss_count = validate_integer("tosses", tosses)
        if not head_count <= toss_count <= MAX_TOSS_COUNT:
            raise InputError(
                f"need heads ≤ tosses ≤ {MAX_TOSS_COUNT:.0e}, not {heads} and {tosses}"
            )
        return cls(int(heads), int(tosses))

    @property
    def tails(self) -> int:
        return self.n - self.heads

    def append_tosses(self, other: Tosses) -> Tosses:
        """Return these tosses followed by `other`. Without an order here, the result has none."""
        sequence = None
        if self.sequence is not None:
            sequence = np.append(self.get_observed(), other.get_observed()) == 1
        return Tosses(self.heads + other.heads, self.n + other.n, sequence)

    def get_sequence(self) -> np.ndarray:
        """Return `sequence`, or raise InputError if only the counts are known."""
        if self.sequence is None:
            raise InputError(
                f"the tosses have no order: only heads={self.heads} and n={self.n} are known"
            )
        return self.sequence

    def get_observed(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the outcomes at `rows`, with 1 for heads. Without an order, heads come first."""
        if rows is None:
            if self.n > MAX_SEQUENCE_LENGTH:
                raise InputError(
                    f"{self.n:,} tosses are too many to store as a sequence; "
                    f"the maximum is {MAX_SEQUENCE_LENGTH:,}"
                )
            rows = np.arange(self.n)
        is_heads = rows < self.heads if self.sequence is None else self.sequence[rows]
        return is_heads.astype(int)

    def get_observations(self) -> Observations:
        """Return the outcomes, or the counts of tails and heads if the order is unknown."""
        if self.sequence is None:
            return Observations(np.arange(2), self.n, False, np.array([self.tails, self.heads]))
        return Observations(self.get_observed(), self.n)


def _parse_sequence(tosses: Any) -> np.ndarray:
    """Convert a string, or a sequence of 0/1 or of characters, to booleans: True for heads."""
    if length_hint(tosses) > MAX_SEQUENCE_LENGTH:
        raise InputError(
            f"a sequence may have {MAX_SEQUENCE_LENGTH:,} tosses, not {length_hint(tosses):,}; "
            f"use Coin.from_counts"
        )
    if isinstance(tosses, str):
        return _parse_text(tosses)
    try:
        values = np.ma.filled(np.ma.asarray(tosses, dtype=float), np.nan)
    except TypeError, ValueError:
        if all(isinstance(toss, str) and len(toss.strip()) == 1 for toss in tosses):
            return _parse_text("".join(tosses))
        raise InputError("tosses must be a string such as '1011001', or 0s and 1s") from None
    if values.ndim != 1:
        actual = f"the number {tosses}" if values.ndim == 0 else f"of shape {values.shape}"
        raise InputError(
            f"tosses must be a string such as '1011001' or one sequence of 0s and 1s, not {actual}"
        )
    invalid = np.flatnonzero((values != 0) & (values != 1))
    if len(invalid):
        raise InputError(
            f"a toss must be 0 or 1, not {format_values(values[invalid])} "
            f"at index {format_values(invalid)}"
        )
    return values == 1


def _parse_text(text: str) -> np.ndarray:
    """Convert 1/0 or H/T in `text` to booleans, ignoring whitespace, separators and brackets."""
    if invalid := re.search(r"[^01HTht\s,;{}\[\]]", text):
        raise InputError(
            f"a toss must be 1, 0, H or T, not {invalid.group()!r} "
            f"at character {invalid.start() + 1}"
        )
    characters = np.frombuffer(re.sub(r"[^01HT]", "", text.upper()).encode(), "S1")
    return (characters == b"1") | (characters == b"H")
