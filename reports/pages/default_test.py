"""The report on a t-test, or on the submodels of a formula."""

from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.workflow.adequacy import assess_model_fit
from bayeszoo.inference.workflow.compare.result import MAX_DISPLAYED_MODELS
from bayeszoo.inference.workflow.compare.table import FactorTable
from bayeszoo.inference.workflow.fit import Fit, fit
from bayeszoo.models.default_tests.result import DefaultTest
from bayeszoo.reports.figures.comparison import probabilities
from bayeszoo.reports.figures.posterior import marginals
from bayeszoo.reports.markup import render_figure, render_row, render_table, render_text
from bayeszoo.reports.page import CheckStatus, Page, Section, summarize_checks
from bayeszoo.reports.pages.sensitivity import SENSITIVITY_TITLE, render_sensitivity

MAX_PLOTTED_EFFECTS = 4
"""Effects whose posterior is plotted. The table has all of them."""


def build_default_test_page(result: DefaultTest, posterior: Posterior | None = None) -> Page:
    """The report on `result`. `posterior` is the best model's, and by default is sampled here."""
    posterior = posterior or fit(result.models[result.best], seed=result.seed)
    model_blocks = [
        *map(render_text, result.notes),
        *_render_factor_table(result.table(None, MAX_DISPLAYED_MODELS)),
        render_figure(probabilities(result), "Each model before and after the data."),
    ]
    sections = [Section("The models", model_blocks)]
    term_blocks = [block for table in result.term_tables for block in _render_factor_table(table)]
    if term_blocks:
        sections.append(Section("The terms", term_blocks))
    sensitivity = result.sensitivity()
    sensitivity_blocks = [render_text(sensitivity.headline), *render_sensitivity(sensitivity)]
    sections += [
        Section(SENSITIVITY_TITLE, sensitivity_blocks),
        _build_effect_size_section(result, posterior),
        Section("Methods", [render_text(result.methods())]),
    ]
    model_fit = posterior.model_fit if isinstance(posterior, Fit) else assess_model_fit(posterior)
    status = summarize_checks({"": posterior})
    return Page(
        title=result.title,
        summary=result.headline,
        status=CheckStatus(status.passed, f"Of “{result.best}”: {status.message}"),
        sections=sections,
        record=posterior.model.describe_settings() | {"seed": str(result.seed)},
        model_fit=CheckStatus(model_fit.passed, model_fit.headline),
    )


def _render_factor_table(factors: FactorTable) -> list[Markup]:
    """The caption and the table of `factors`."""
    return [render_text(factors.headline), render_table(factors.tables[0])]


def _build_effect_size_section(result: DefaultTest, posterior: Posterior) -> Section:
    """The coefficients of the best alternative model. `posterior` is used if it is that model's."""
    model = result.models[result.best_alternative]
    if model is not posterior.model:
        posterior = model.exact()
    figures = [
        render_figure(figure, f"The posterior of {name}.")
        for name, figure in marginals(posterior, model.effect_names[:MAX_PLOTTED_EFFECTS]).items()
    ]
    blocks = [
        render_text(
            f"These take the model “{result.best_alternative}” as true, and have 95% intervals."
        ),
        render_table(model.build_coefficient_table()),
        render_row(*figures),
    ]
    return Section("The size of the effects", blocks)
