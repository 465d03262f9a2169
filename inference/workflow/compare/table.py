"""A table of Bayes factors against a null model, as text, Markdown, LaTeX or CSV."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.display import Displayed, TextTable, format_superscript
from bayeszoo.inference.utils.escaping import (
    escape_latex,
    escape_markdown,
    escape_spreadsheet,
    replace_unprintable,
)
from bayeszoo.inference.utils.files import write_file
from bayeszoo.inference.workflow.compare.bayes_factor import BayesFactor

if TYPE_CHECKING:
    import pandas as pd


class FactorRow(NamedTuple):
    """One model's Bayes factor over the null, and its prior and posterior probabilities."""

    name: str
    factor: BayesFactor
    prior: float
    posterior: float
    posterior_error: float


class Notation(NamedTuple):
    """How one output format escapes text and writes numbers and symbols."""

    escape_text: Callable[[str], str]
    format_number: Callable[[str, int], str]
    bf10: str = "BF₁₀"
    bf01: str = "BF₀₁"
    quote_template: str = "“{}”"

    def format_factor(self, factor: BayesFactor) -> str:
        """Format `factor` with the digits that its error supports."""
        return self.format_number(*factor.round_to_error())


def _format_unicode_number(mantissa: str, exponent: int) -> str:
    return f"{mantissa} × 10{format_superscript(exponent)}" if exponent else mantissa


def _format_latex_number(mantissa: str, exponent: int) -> str:
    return rf"${mantissa} \times 10^{{{exponent}}}$" if exponent else mantissa


PLAIN_TEXT = Notation(replace_unprintable, _format_unicode_number)
MARKDOWN = Notation(escape_markdown, _format_unicode_number)
LATEX = Notation(escape_latex, _format_latex_number, "BF$_{10}$", "BF$_{01}$", "``{}''")


@dataclass(frozen=True, repr=False)
class FactorTable(Displayed):
    """The result of `Comparison.table`. `model_count` includes the models omitted from `rows`."""

    null: str
    rows: list[FactorRow]
    model_count: int

    def _format_caption(self, notation: Notation) -> str:
        null = notation.quote_template.format(notation.escape_text(self.null))
        caption = (
            f"Bayes factors against the null model {null}. {notation.bf10} is the "
            f"probability of the data under the row's model over that under the null, and "
            f"{notation.bf01} is its inverse. The error is their numerical standard error."
        )
        if len(self.rows) < self.model_count:
            caption += f" Of {self.model_count:,} models, {len(self.rows):,} are shown."
        return caption

    def _format_cells(self, notation: Notation) -> TextTable:
        header = [
            "Model",
            f"{notation.bf10} (model over null)",
            f"{notation.bf01} (null over model)",
            "Error",
            "Prior",
            "Posterior",
        ]
        return TextTable(header, [self._format_row(row, notation) for row in self.rows])

    def _format_row(self, row: FactorRow, notation: Notation) -> list[str]:
        if row.name == self.null:
            name = f"{row.name} (null)"
            factors = ["1", "1"]
            error = ""
        else:
            name = row.name
            factors = list(map(notation.format_factor, (row.factor, row.factor.inverse)))
            error = format_relative_error(row.factor.error)
        posterior = _format_probability(row.posterior, row.posterior_error)
        statistics = map(notation.escape_text, (error, f"{row.prior:.3g}", posterior))
        return [notation.escape_text(name), *factors, *statistics]

    @property
    def headline(self) -> str:
        return self._format_caption(PLAIN_TEXT)

    @property
    def tables(self) -> list[TextTable]:
        return [self._format_cells(PLAIN_TEXT)]

    def to_markdown(self) -> str:
        """Return a pipe table, followed by its caption."""
        header, rows = self._format_cells(MARKDOWN)
        alignments = [":--", *["--:"] * (len(header) - 1)]
        body = "".join(f"| {' | '.join(cells)} |\n" for cells in [header, alignments, *rows])
        return f"{body}\n{self._format_caption(MARKDOWN)}\n"

    def to_latex(self) -> str:
        """Return a `table` environment with its caption, which needs no LaTeX package."""
        header, rows = self._format_cells(LATEX)
        # Two-line headings keep the table within an article's margins.
        headings = [cell.replace(" (", "\n(").partition("\n") for cell in header]
        titles = [title for title, _, _ in headings]
        subtitles = [subtitle for _, _, subtitle in headings]
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{self._format_caption(LATEX)}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
                r"\hline",
                _format_latex_row(titles),
                _format_latex_row(subtitles),
                r"\hline",
                *map(_format_latex_row, rows),
                r"\hline",
                r"\end{tabular}",
                "\\end{table}\n",
            ]
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return the unrounded numbers. `error` is that of `log_BF10`, which never overflows."""
        import pandas as pd

        columns = ["model", "null", "BF10_model_over_null", "BF01_null_over_model", "log_BF10"]
        rows = [
            [
                row.name,
                self.null,
                row.factor.value,
                row.factor.inverse.value,
                row.factor.log,
                row.factor.error,
                row.prior,
                row.posterior,
            ]
            for row in self.rows
        ]
        return pd.DataFrame(rows, columns=[*columns, "error", "prior", "posterior"])

    def to_csv(self) -> str:
        """Return `to_pandas()` as CSV, with names escaped against spreadsheet formula injection."""
        frame = self.to_pandas()
        frame[["model", "null"]] = frame[["model", "null"]].map(escape_spreadsheet)
        return frame.to_csv(index=False, lineterminator="\r\n")

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .md, .tex or .csv file. An existing `path` must be a table that `save` wrote."""
        match Path(path).suffix.lower():
            case ".md":
                text = f"<!-- Written by bayeszoo -->\n\n{self.to_markdown()}"
            case ".tex":
                text = f"% Written by bayeszoo\n{self.to_latex()}"
            case ".csv":  # without a byte order mark, Excel decodes UTF-8 as a Windows code page
                text = f"\ufeff{self.to_csv()}"
            case _:
                raise InputError(f"the name of {path} must end in .md, .tex or .csv")
        write_file(path, "Bayes factor table", text.encode(errors="replace"))
        return Path(path)


def format_relative_error(error: float) -> str:
    """Format `error` as a percentage with two significant digits, or as "exact" if it is 0."""
    if not error:
        return "exact"
    if error < 1e-4:
        return "<0.01%"
    percentage = float(f"{100 * error:.2g}")
    return f"{percentage:g}%"


def _format_probability(probability: float, error: float) -> str:
    """Format `probability` to the one to three decimals that `error` supports; never as 0 or 1."""
    decimal_count = min(max(-math.floor(math.log10(max(error, 1e-9))), 1), 3)
    resolution = 10.0**-decimal_count
    if resolution <= probability <= 1 - resolution:
        return f"{probability:.{decimal_count}f}"
    return f"<{resolution:g}" if probability < resolution else f">{1 - resolution:g}"


def _format_latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
