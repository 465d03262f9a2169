"""The report sections for logistic regression, and for its average with the noisy classifier."""

import numpy as np
from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable, format_with_error
from bayeszoo.models.analysis.classifiers import weights
from bayeszoo.models.averaged_classifier import AveragedClassifier
from bayeszoo.models.averaging.weights import MODEL_TITLES, PRIOR_PROBABILITIES
from bayeszoo.models.logistic_classifier import LogisticClassifier
from bayeszoo.models.unions import WeightedClassifier
from bayeszoo.reports.figures.classifier import margins
from bayeszoo.reports.figures.logistic import confusion, reliability
from bayeszoo.reports.markup import (
    render_details,
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_text,
)
from bayeszoo.reports.page import Section
from bayeszoo.reports.sections.classifier import (
    WEIGHT_COLUMNS,
    build_suspect_section,
    render_predictive_figures,
)
from bayeszoo.reports.sections.hyperplane import render_hyperplane_weights

MAX_EXPANDED_WEIGHTS = 25
"""A table with more weights starts collapsed."""


def build_logistic_sections(
    posterior: Posterior[LogisticClassifier], row_numbers: np.ndarray | None
) -> list[Section]:
    """The fitted probabilities, the weights and, under label noise, the suspect labels."""
    model = posterior.model
    sections = [
        Section("The probabilities", _render_likelihood(model) + _render_fit_figures(posterior)),
        Section("Weights", _render_weights(posterior)),
    ]
    if model.n and model.epsilon != 0:
        sections.append(build_suspect_section(posterior, row_numbers))
    return sections


def build_averaged_sections(
    posterior: Posterior[AveragedClassifier], row_numbers: np.ndarray | None
) -> list[Section]:
    """The model probabilities, the averaged predictions, and the most probable model's weights."""
    model = posterior.model
    member_posterior = model.select_posterior(posterior, model.favoured)
    sections = [
        _build_model_probability_section(model),
        Section("The probabilities", _render_fit_figures(posterior)),
    ]
    if model.favoured == "line":
        weight_blocks = render_hyperplane_weights(member_posterior)
    else:
        weight_blocks = _render_likelihood(member_posterior.model) + _render_weights(
            member_posterior
        )
    sections.append(Section(f"Weights of {MODEL_TITLES[model.favoured]}", weight_blocks))
    sections.append(build_suspect_section(posterior, row_numbers))
    return sections


def _build_model_probability_section(model: AveragedClassifier) -> Section:
    """The prior probability, posterior probability and log evidence of each averaged model."""
    rows = []
    for (name, evidence), prior in zip(
        model.average.weights.evidences.items(), PRIOR_PROBABILITIES, strict=True
    ):
        if evidence.error is None:
            log_evidence = f"{evidence.kind} {evidence.log_evidence:.1f}"
        else:
            log_evidence = format_with_error(evidence.log_evidence, evidence.error)
        rows.append(
            [MODEL_TITLES[name], f"{prior:g}", f"{model.probabilities[name]:.3g}", log_evidence]
        )
    blocks = [
        render_text(
            "A row on the wrong side of the boundary has two explanations: the classes overlap "
            "there, or its label was flipped. Each has a model, and the predictions and the "
            "suspects average the two by their posterior probabilities, in which under 1% counts "
            "as none. A bound stands in for an evidence where it settles the matter."
        ),
        render_table(TextTable(["model", "prior", "posterior", "log evidence"], rows)),
    ]
    return Section("Overlap, or flipped labels?", blocks)


def _render_likelihood(model: LogisticClassifier) -> list[Markup]:
    """A description of the likelihood of `model`, and its formula."""
    if len(model.classes) == 2:
        template = "The log odds of “{positive}” are linear in the features."
        formula = r"P(y = 1 \mid x) = 1 / (1 + e^{-(w \cdot x + b)})"
    else:
        template = "The log odds of any two classes are linear in the features."
        formula = r"P(y = k \mid x) \propto e^{w_k \cdot x + b_k}"
    if model.ranks:
        template += (
            " Each feature is first replaced by the normal score of its rank, and the weights are"
            " those of the closest rule that is linear in the features themselves."
        )
    if model.epsilon != 0:
        template += r" With probability $\varepsilon$ a label is then replaced by another."
    return [render_paragraph(template, positive=model.positive), render_formula(formula)]


def _render_fit_figures(posterior: Posterior[WeightedClassifier]) -> list[Markup]:
    """One row of figures of the fitted probabilities, or nothing if there are no data."""
    model = posterior.model
    if not model.n:
        return []
    if len(model.classes) != 2:
        caption = "The mean fitted probability of each class, among the rows of each label."
        return [render_row(render_figure(confusion(posterior), caption))]
    figures = render_predictive_figures(posterior)
    if model.data.dimension > 2:
        caption = "The rows of each class, by their side of the boundary."
        figures.append(render_figure(margins(posterior), caption))
    caption = "Rows grouped by their fitted probability. A sound model stays near the diagonal."
    return [render_row(*figures, render_figure(reliability(posterior), caption))]


def _render_weights(posterior: Posterior[LogisticClassifier]) -> list[Markup]:
    """The table of `bz.weights(posterior)`, with a paragraph that explains it."""
    model = posterior.model
    frame = weights(posterior)
    if len(model.classes) == 2:
        text = (
            f"Each weight is the rise in the log odds of “{model.positive}” for one unit of a "
            f"feature."
        )
    else:
        text = (
            "For one unit of a feature, the log odds of one class against another rise by the "
            "difference of their weights."
        )
    rows = [
        [*map(str, np.atleast_1d(index)), *(f"{value:.4g}" for value in values)]
        for index, *values in frame.itertuples()
    ]
    index_columns = ["class", "feature"][-frame.index.nlevels :]
    table = render_table(TextTable([*index_columns, *WEIGHT_COLUMNS], rows))
    if len(rows) > MAX_EXPANDED_WEIGHTS:
        table = render_details(f"All {len(rows):,} weights", table)
    return [render_text(text), table]
