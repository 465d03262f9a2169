"""Report blocks that several kinds of classifier share."""

import numpy as np
from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.models.analysis.classifiers import suspects
from bayeszoo.models.unions import Classifier, ProbitClassifier, WeightedClassifier
from bayeszoo.reports.figures.classifier import predictive_curve, predictive_map
from bayeszoo.reports.figures.plane import MAX_PLOTTED_POINTS
from bayeszoo.reports.figures.probit import plot_latent_intervals
from bayeszoo.reports.markup import render_figure, render_row, render_table, render_text
from bayeszoo.reports.page import Section

MAX_PREDICTIVE_DRAWS = 300
"""Draws in a predictive map, which costs one evaluation for each pixel and draw."""
MAX_SUSPECT_ROWS = 15
"""Rows in the table of suspect labels. `bz.suspects` returns all of them."""
PROBIT_FORMULA = r"P(y = 1 \mid x) = \Phi(f(x))"
WEIGHT_COLUMNS = ("mean weight", "2.5%", "97.5%", "standardised")


def render_predictive_figures(posterior: Posterior[Classifier]) -> list[Markup]:
    """The predictive probability over one or two features, or no figure for more features."""
    model = posterior.model
    if model.data.dimension > 2:
        return []
    plot = predictive_curve if model.data.dimension == 1 else predictive_map
    caption = f"The probability that a new point is labelled “{model.positive}”."
    if model.n > MAX_PLOTTED_POINTS:
        caption += f" A random {MAX_PLOTTED_POINTS:,} rows are shown."
    return [render_figure(plot(posterior, MAX_PREDICTIVE_DRAWS), caption)]


def render_probit_figures(posterior: Posterior[ProbitClassifier]) -> Markup:
    """The predictive probability beside the intervals of the latent function."""
    caption = "The latent function at rows of the data, in order, with 95% intervals."
    return render_row(
        *render_predictive_figures(posterior),
        render_figure(plot_latent_intervals(posterior), caption),
    )


def build_suspect_section(
    posterior: Posterior[WeightedClassifier], row_numbers: np.ndarray | None
) -> Section:
    """The rows whose labels are most probably flipped, identified by `row_numbers` if given."""
    ranked = suspects(posterior)
    rows = []
    for index, label, probability, margin in ranked.head(MAX_SUSPECT_ROWS).itertuples():
        row_number = index if row_numbers is None else row_numbers[index]
        rows.append([str(row_number), str(label), f"{probability:.3f}", f"{margin:.3f}"])
    row_header = "index" if row_numbers is None else "row in the file"
    text = "No label is thought to be flipped. These rows are the most surprising."
    if expected_count := ranked["p_flipped"].sum():
        text = (
            f"The model expects {expected_count:,.1f} of the {len(ranked):,} labels to be flipped, "
            f"and these are the likeliest. A label also looks flipped where the true boundary is "
            f"not flat."
        )
    table = TextTable([row_header, "label", "P(flipped)", "margin"], rows)
    return Section("Suspect labels", [render_text(text), render_table(table)])
