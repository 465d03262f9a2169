"""Number formatting, and the text and HTML representations of results."""

import math
from abc import ABC, abstractmethod
from html import escape
from typing import NamedTuple


def format_with_error(value: float, error: float, exact_decimals: int = 6) -> str:
    """Format "value ± error" to two significant digits of `error`, or to `exact_decimals`."""
    if not 10.0**-exact_decimals < error < math.inf:
        return f"{value:.{exact_decimals}f}"
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def format_count(count: int, singular: str, plural: str) -> str:
    """Format `count` with its noun, as in "1 toss" or "1,000 tosses"."""
    return f"{count:,} {singular if count == 1 else plural}"


def format_superscript(exponent: int) -> str:
    """Format `exponent` in Unicode superscript characters."""
    return str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def count_significant_digits(value: float, error: float) -> int:
    """Return the significant digits that show `value` to a tenth of `error` or better."""
    return min(3 + int(math.log10(max(abs(value) / (error or math.inf), 1))), 15)


def format_significant(value: float, digits: int) -> str:
    """Format `value` to `digits` significant digits, writing 13300 for 1.33e+04."""
    text = f"{value:.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(value) < 1e12 else text


class TextTable(NamedTuple):
    """A table of formatted cells. The first column holds row labels, and the others numbers."""

    header: list[str]
    rows: list[list[str]]

    def to_text(self) -> str:
        """Render the table in aligned plain-text columns."""
        lines = [self.header, *self.rows]
        label_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(label_width), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in lines
        )

    def to_html(self) -> str:
        """Render the table as HTML, with every cell escaped."""
        head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in self.header)
        body = "".join(
            f'<tr><th scope="row">{escape(name)}</th>'
            + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            + "</tr>"
            for name, *cells in self.rows
        )
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


class Displayed(ABC):
    """A result that prints as its `headline` and `tables`, in a terminal or a notebook."""

    @property
    @abstractmethod
    def headline(self) -> str: ...

    @property
    def tables(self) -> list[TextTable]:
        return []

    def __repr__(self) -> str:
        tables = [table.to_text() for table in self.tables if table.rows]
        return "\n\n".join([self.headline, *tables])

    def _repr_html_(self) -> str:
        tables = "".join(table.to_html() for table in self.tables if table.rows)
        # The classes stop Jupyter from typesetting a label such as $x$.
        content = f"<p>{escape(self.headline)}</p>{tables}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'
