"""The report on how a Bayes factor depends on a prior's scale."""

from markupsafe import Markup

from bayeszoo.inference.workflow.sensitivity import Sensitivity
from bayeszoo.reports.figures import comparison as figures
from bayeszoo.reports.markup import render_figure, render_table
from bayeszoo.reports.page import Page, Section, summarize_estimation_error

SENSITIVITY_TITLE = "Sensitivity to the prior"


def render_sensitivity(result: Sensitivity) -> list[Markup]:
    """The figure and the table of the Bayes factors in `result`."""
    caption = (
        f"The Bayes factor along the {result.label}. The grey deepens where the evidence is "
        f"substantial, strong and decisive on Jeffreys' scale."
    )
    return [render_figure(figures.sensitivity(result), caption), render_table(result.tables[0])]


def build_sensitivity_page(result: Sensitivity) -> Page:
    """The report on the result of `bz.sensitivity`."""
    max_error = max(factor.error for factors in result.factors.values() for factor in factors)
    return Page(
        title=SENSITIVITY_TITLE,
        summary=result.headline,
        status=summarize_estimation_error(max_error, "Bayes factor"),
        sections=[Section("The Bayes factors", render_sensitivity(result))],
        record={"seed": str(result.comparisons[0].seed)} if result.comparisons else {},
    )
