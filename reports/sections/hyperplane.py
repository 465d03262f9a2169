"""The report sections for the hard and the noisy linear classifier."""

import numpy as np
from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.models.analysis.classifiers import weights
from bayeszoo.models.unions import LinearClassifier
from bayeszoo.reports.figures import classifier as figures
from bayeszoo.reports.figures.plane import MAX_PLOTTED_POINTS
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_text,
)
from bayeszoo.reports.page import Section
from bayeszoo.reports.sections.classifier import WEIGHT_COLUMNS, build_suspect_section


def build_hyperplane_sections(
    posterior: Posterior[LinearClassifier], row_numbers: np.ndarray | None
) -> list[Section]:
    """The boundary, its weights and, if the model has label noise, the suspect labels."""
    model = posterior.model
    blocks = [
        render_paragraph(
            r"Each draw is a boundary with unit normal $\nu$ and offset $b$. It gives the label "
            r"“{positive}” to one side, and then flips a label with probability $\varepsilon$ "
            r"(0 in the hard model).",
            positive=model.positive,
        ),
        render_formula(r"P(y = 1 \mid x) = \varepsilon + (1 - 2\varepsilon)\,[\nu \cdot x > b]"),
        render_row(*_render_boundary_figures(posterior)),
    ]
    if model.n > MAX_PLOTTED_POINTS:
        blocks.append(
            render_text(f"The plots show a random {MAX_PLOTTED_POINTS:,} of the {model.n:,} rows.")
        )
    sections = [
        Section("The boundary", blocks),
        Section("Weights", render_hyperplane_weights(posterior)),
    ]
    if model.n and not model.rules_out_data:
        sections.append(build_suspect_section(posterior, row_numbers))
    return sections


def _render_boundary_figures(posterior: Posterior[LinearClassifier]) -> list[Markup]:
    """The figures that suit the number of features."""
    caption = f"The probability that a new point is labelled “{posterior.model.positive}”."
    match posterior.model.data.dimension:
        case 1:
            return [render_figure(figures.predictive_curve(posterior), caption)]
        case 2:
            return [
                render_figure(
                    figures.boundaries(posterior), "The data, and 60 boundaries from the posterior."
                ),
                render_figure(figures.predictive_map(posterior), caption),
            ]
    return [
        render_figure(
            figures.margins(posterior), "The rows of each class, by distance from the boundary."
        ),
        render_figure(
            figures.normal_intervals(posterior),
            "The largest parts of the normal, with 95% intervals.",
        ),
    ]


def render_hyperplane_weights(posterior: Posterior[LinearClassifier]) -> list[Markup]:
    """The table of `bz.weights(posterior)`, with a paragraph that explains it."""
    rows = [
        [feature, *(f"{value:.4g}" for value in values)]
        for feature, *values in weights(posterior).itertuples()
    ]
    return [
        render_paragraph(
            "In the features' own units, the boundary gives “{positive}” where the intercept plus "
            "the weighted features is above 0. Only the ratios of the weights carry meaning.",
            positive=posterior.model.positive,
        ),
        render_table(TextTable(["feature", *WEIGHT_COLUMNS], rows)),
    ]
