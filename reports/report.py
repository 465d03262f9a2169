"""Write the HTML report for any result."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.numerics.blas import limit_blas_threads
from bayeszoo.inference.workflow.audit import Scorecard
from bayeszoo.inference.workflow.calibration import Calibration
from bayeszoo.inference.workflow.compare import Comparison
from bayeszoo.inference.workflow.evidence import evidence as compute_evidence
from bayeszoo.inference.workflow.sensitivity import Sensitivity
from bayeszoo.models.default_tests.result import DefaultTest
from bayeszoo.reports.page import Page
from bayeszoo.reports.pages.audit import build_calibration_page, build_scorecard_page
from bayeszoo.reports.pages.comparison import build_comparison_page
from bayeszoo.reports.pages.default_test import build_default_test_page
from bayeszoo.reports.pages.fit import build_fit_page
from bayeszoo.reports.pages.sensitivity import build_sensitivity_page

type Subject = Posterior | Comparison | Sensitivity | Scorecard | Calibration


@limit_blas_threads()
def report(
    subject: Subject,
    path: str | os.PathLike[str],
    *,
    evidence: Evidence | EvidenceError | None = None,
    row_numbers: np.ndarray | None = None,
    record: Mapping[str, str] | None = None,
) -> Path:
    """Write a result as one self-contained HTML file.

    Args:
        subject: A fit, an exact posterior, a comparison, a sensitivity analysis, an audit or a
            calibration.
        path: The file to write.
        evidence: An estimated evidence to show. An exact one is always shown.
        row_numbers: The rows' numbers in their source file.
        record: Additional entries for the "Record" section at the end of the page.

    Returns:
        The file's path.

    >>> bz.report(bz.Coin("1011001").exact(), "coin.html").name
    'coin.html'
    """
    page = build_page(subject, evidence, row_numbers)
    return replace(page, record={**page.record, **(record or {})}).write_html(path)


def build_page(
    subject: Subject,
    evidence: Evidence | EvidenceError | None = None,
    row_numbers: np.ndarray | None = None,
) -> Page:
    """Build the page for the type of `subject`. The arguments are those of `report`."""
    if isinstance(subject, DefaultTest):
        return build_default_test_page(subject)
    if isinstance(subject, Comparison):
        return build_comparison_page(subject)
    if isinstance(subject, Sensitivity):
        return build_sensitivity_page(subject)
    if isinstance(subject, Scorecard):
        return build_scorecard_page(subject)
    if isinstance(subject, Calibration):
        return build_calibration_page(subject)
    if not isinstance(subject, Posterior):
        raise InputError(
            f"subject must be a result, such as that of bz.fit, not {type(subject).__name__}"
        )
    if evidence is None and subject.model.find_exact():
        evidence = compute_evidence(subject.model)
    return build_fit_page(subject, evidence, row_numbers)
