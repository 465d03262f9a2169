"""The report on a comparison of models."""

from contextlib import suppress

from markupsafe import Markup

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.compare import Comparison
from bayeszoo.reports.figures import comparison as figures
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_text,
)
from bayeszoo.reports.page import Page, Section, summarize_estimation_error

MODEL_POSTERIOR_FORMULA = r"p(m \mid D) \propto p(m)\, p(D \mid m)"


def build_comparison_page(comparison: Comparison) -> Page:
    """The report on the result of `bz.compare`."""
    max_error = max(evidence.error for evidence in comparison.evidences.values())
    record = {
        f"model {name}": comparison.models[name].description for name in comparison.displayed_names
    }
    prior_argument = f"{comparison.prior}, " if len(set(comparison.prior.values())) > 1 else ""
    record |= {
        "seed": str(comparison.seed),
        "command": f"bz.compare(models, {prior_argument}seed={comparison.seed})",
    }
    sections = [
        _build_evidence_section(comparison),
        _build_publication_section(comparison),
        _build_loo_section(comparison),
    ]
    status = summarize_estimation_error(max_error, "evidence")
    return Page("Model comparison", comparison.headline, status, sections, record)


def render_evidence_figures(comparison: Comparison) -> list[Markup]:
    """The Bayes factors and, if every prior is proper, the accuracy and the complexity."""
    caption = "Bayes factors on Jeffreys' scale."
    rendered = [render_figure(figures.jeffreys_scale(comparison), caption)]
    if not comparison.factors_only:  # complexity is undefined for an improper prior
        caption = "A model loses evidence by fitting badly, and by moving far from its prior."
        rendered.append(render_figure(figures.accuracy_and_complexity(comparison), caption))
    return rendered


def _build_evidence_section(comparison: Comparison) -> Section:
    caption = "Each model before and after the data."
    rendered = [render_figure(figures.probabilities(comparison), caption)]
    with suppress(InputError):  # only some exact posteriors have a sequential evidence
        caption = "The probability of each model, observation by observation."
        rendered.append(render_figure(figures.relative_evidence(comparison), caption))
    notes = [
        render_text(f"{name}: {note}")
        for name in comparison.displayed_names
        for note in comparison.evidences[name].notes
    ]
    blocks = [
        render_paragraph(
            r"A model's evidence $p(D \mid m)$ is the probability that it gave to the data."
        ),
        render_formula(MODEL_POSTERIOR_FORMULA),
        render_table(comparison.evidence_table),
        *notes,
        render_row(*rendered, *render_evidence_figures(comparison)),
    ]
    return Section("The evidence", blocks)


def _build_publication_section(comparison: Comparison) -> Section:
    """The table of Bayes factors, with a methods paragraph."""
    factors = comparison.table(comparison.reference, len(comparison.displayed_names))
    blocks = [
        render_text(factors.headline),
        render_table(factors.tables[0]),
        render_text(comparison.methods()),
    ]
    return Section("For a paper", blocks)


def _build_loo_section(comparison: Comparison) -> Section:
    blocks = [
        render_paragraph(
            "ArviZ's leave-one-out comparison asks another question: which model, once fitted, "
            "best predicts one more observation? It barely feels the prior, and may disagree."
        ),
        render_table(comparison.loo_table),
    ]
    return Section("Cross-validation, for contrast", blocks)
