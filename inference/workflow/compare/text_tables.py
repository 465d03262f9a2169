"""The plain-text tables of a comparison: the evidences, and the leave-one-out scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.display import TextTable, format_with_error

LOO_TITLE = "LOO: predictive fit, not evidence"
LOO_SCORE_COLUMNS = ("elpd", "se", "elpd_diff", "dse")


def build_evidence_table(
    evidences: Mapping[str, Evidence],
    prior: Mapping[str, float],
    posterior: Mapping[str, float],
    posterior_errors: Mapping[str, float],
    factors_only: bool,
) -> TextTable:
    """Return a row for each model in `evidences`, with its `prior` and `posterior` probability.

    With `factors_only` the evidences contain an arbitrary constant, so their values are omitted.
    """
    evidence_header = [] if factors_only else ["log evidence", "accuracy", "complexity"]
    rows = [
        [
            name,
            f"{prior[name]:.3g}",
            format_with_error(posterior[name], posterior_errors[name], 4),
            *([] if factors_only else _format_evidence_cells(evidence)),
            evidence.method,
        ]
        for name, evidence in evidences.items()
    ]
    return TextTable(["model", "prior", "posterior", *evidence_header, "method"], rows)


def _format_evidence_cells(evidence: Evidence) -> list[str]:
    """Format the log evidence, and its accuracy and complexity unless the evidence is zero."""
    log_evidence = format_with_error(evidence.log_evidence, evidence.error)
    if evidence.log_evidence > -np.inf:
        return [log_evidence, f"{evidence.accuracy:.2f}", f"{evidence.complexity:.2f}"]
    return [log_evidence, "", ""]


def append_omitted_count(table: TextTable, model_count: int) -> TextTable:
    """Add a row that counts the models missing from `table`, out of `model_count`, if any are."""
    omitted_count = model_count - len(table.rows)
    if not omitted_count:
        return table
    empty_cells = [""] * (len(table.header) - 1)
    return TextTable(table.header, [*table.rows, [f"and {omitted_count:,} more", *empty_cells]])


def build_loo_table(scores: Any, names: Sequence[str], row_count: int) -> TextTable:
    """Format ArviZ's data frame of `scores`, and list the models in `names` that have no score.

    `row_count` is the number of observations before subsampling.
    """
    title = LOO_TITLE
    scored_count = len(subsample_rows(row_count))
    if scored_count < row_count:
        title += f" ({scored_count:,} random rows of {row_count:,})"
    rows = [
        [str(name), *(f"{row[column]:.2f}" for column in LOO_SCORE_COLUMNS), row["diag_elpd"]]
        for name, row in scores.iterrows()
    ]
    empty_cells = [""] * len(LOO_SCORE_COLUMNS)
    rows += [
        [name, *empty_cells, "likelihood is 0 or 1"] for name in names if name not in scores.index
    ]
    return TextTable([title, "elpd", "se", "difference", "its se", "warning"], rows)


def build_loo_error_table(error: Exception) -> TextTable:
    """Return a one-cell table that gives `error` as the reason why LOO is unavailable."""
    return TextTable([LOO_TITLE], [[f"None: {error}."]])
