"""The report sections for polynomial regression."""

import numpy as np

from bayeszoo.inference.core.model import Posterior
from bayeszoo.models.linear_regression import LinearRegression
from bayeszoo.reports.figures.linear_regression import (
    compute_degree_scores,
    plot_evidence_by_degree,
)
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_row,
    render_table,
    render_text,
)
from bayeszoo.reports.page import Section
from bayeszoo.reports.sections.regression import render_regression_fit


def build_linear_regression_sections(
    posterior: Posterior[LinearRegression], row_numbers: np.ndarray | None
) -> list[Section]:
    """The fitted polynomial, the evidence for each degree, and the coefficients."""
    model = posterior.model
    scores = compute_degree_scores(model)
    caption = "The evidence for each degree: its accuracy, less the cost of its complexity."
    polynomial_blocks = [
        render_formula(r"y = \sum_j w_j \phi_j(x) + \sigma \varepsilon"),
        render_text(
            f"This model has degree {model.degree}. Of degrees 0 to "
            f"{len(scores.log_evidences) - 1}, the evidence is highest at "
            f"{scores.log_evidences.argmax()}."
        ),
        render_row(
            render_regression_fit(posterior),
            render_figure(plot_evidence_by_degree(model, scores), caption),
        ),
    ]
    coefficient_blocks = [
        render_text("In the data's own units."),
        render_table(model.build_coefficient_table()),
    ]
    return [
        Section("The polynomial", polynomial_blocks),
        Section("Coefficients", coefficient_blocks),
    ]
