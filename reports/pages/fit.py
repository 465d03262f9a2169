"""The report on one model's fit or exact posterior."""

import re

import numpy as np
from markupsafe import Markup

from bayeszoo.inference.core.check_result import Check
from bayeszoo.inference.core.model import Model, Posterior
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.inference.workflow.adequacy import ModelFit, assess_model_fit
from bayeszoo.inference.workflow.fit import Fit
from bayeszoo.inference.workflow.loo import compute_loo
from bayeszoo.reports.figures import diagnostics
from bayeszoo.reports.figures.posterior import joint, marginals
from bayeszoo.reports.markup import (
    render_details,
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
    render_text,
)
from bayeszoo.reports.page import (
    CheckStatus,
    Page,
    Section,
    summarize_checks,
)
from bayeszoo.reports.sections.dispatch import build_model_sections
from bayeszoo.reports.style import (
    format_symbol,
)

MAX_PLOTTED_SCALARS = 4
"""Scalars with a marginal, trace and rank plot, which keeps the page short."""
MAX_SUMMARY_SCALARS = 40
"""Scalars in ArviZ's summary table."""
MAX_EXPANDED_ROWS = 12
"""A table with more rows starts collapsed."""
MAX_EXACT_LOO_ROWS = 1000
"""With more observations, exact leave-one-out cross-validation is too slow for a report."""
EVIDENCE_DECOMPOSITION = (
    r"\log p(D) = \text{accuracy} - \text{complexity}",
    r"\text{accuracy} = \mathrm{E}_{\theta \mid D}[\log p(D \mid \theta)]",
    r"\text{complexity} = \mathrm{KL}[\,p(\theta \mid D) \,\|\, p(\theta)\,]",
)
# The variable in a check row's name: "mean of x", "sd of x" or "P(x ≤ ...)".
CHECKED_VARIABLE_PATTERN = re.compile(r"^(?P<prefix>mean of |sd of |P\((?=.* ≤ ))(?P<name>\w+)")


def build_fit_page(
    posterior: Posterior, evidence: Evidence | EvidenceError | None, row_numbers: np.ndarray | None
) -> Page:
    """The report on `posterior`. The arguments are those of `bz.report`."""
    model = posterior.model
    sections = [*build_model_sections(posterior, row_numbers), _build_posterior_section(posterior)]
    record = model.describe_settings() | {"command": "model.exact()"}
    if isinstance(posterior, Fit):
        if posterior.elbo is None:
            sections += _build_convergence_sections(posterior)
        else:
            sections.append(_build_approximation_section(posterior))
        record |= _describe_sampling(posterior)
    if evidence is not None:
        sections.append(_build_evidence_section(evidence))
    model_fit = posterior.model_fit if isinstance(posterior, Fit) else assess_model_fit(posterior)
    if model.n:
        sections.append(_build_predictive_check_section(posterior, model_fit))
        sections.append(_build_loo_section(posterior))
    return Page(
        title=model.title,
        summary=posterior.answer().sentence,
        status=summarize_checks({"": posterior}),
        sections=sections,
        record=record,
        model_fit=CheckStatus(model_fit.passed, model_fit.headline),
    )


def _describe_sampling(fit: Fit) -> dict[str, str]:
    """The record's entries for `fit`, including the call that reproduces it."""
    chain_count, draw_count = fit.shape
    options = f"seed={fit.seed}, method={fit.method!r}, tune={fit.tune}"
    if fit.graph_check is not None:
        options += ", check_graph=True"
    return {
        "sampling": fit.summary,
        "seed": str(fit.seed),
        "command": f"bz.fit(model, {draw_count}, {chain_count}, {options})",
    }


def _select_lowest_ess_scalars(posterior: Posterior, max_count: int) -> list[str]:
    """The names of the `max_count` scalars with the lowest bulk ESS, in the model's order."""
    names = list(posterior.scalars)
    rows = next((check.diagnostics for check in posterior.checks.values()), [])
    ranked_names = [row.name for row in sorted(rows, key=lambda row: row.ess_bulk)] or names
    return [name for name in names if name in ranked_names[:max_count]]


def _build_posterior_section(posterior: Posterior) -> Section:
    """The marginal posteriors, and each sampler's comparison with the exact posterior, if any."""
    checks = {sampler: check for sampler, check in posterior.checks.items() if check.rows}
    caption = "{}: the draws, under the exact posterior." if checks else "The posterior of {}."
    names = _select_lowest_ess_scalars(posterior, MAX_PLOTTED_SCALARS)
    figures = [
        render_figure(figure, caption.format(format_symbol(name)))
        for name, figure in marginals(posterior, names).items()
    ]
    blocks = [render_row(*figures)]
    if not checks:
        return Section("The posterior", blocks)
    template = (
        r"Each row sets an estimate from the draws of {name} against its exact value, and $z$ is "
        r"the gap in Monte Carlo standard errors (MCSE). With {count} rows the limit on $|z|$ is "
        r"{limit:.1f}. A quantile is checked as the probability of lying below it."
    )
    for sampler, check in checks.items():
        blocks += [
            render_paragraph(template, name=sampler, count=len(check.rows), limit=check.z_limit),
            _render_check_table(check),
        ]
        template = (
            "The same for {name}, a stock sampler that reads the model's density and no more."
        )
    return Section("The draws against the exact answer", blocks)


def _format_checked_quantity(quantity: str) -> str:
    """Replace the variable's name in `quantity` by its symbol."""
    return CHECKED_VARIABLE_PATTERN.sub(
        lambda match: match["prefix"] + format_symbol(match["name"]), quantity
    )


def _render_check_table(check: Check) -> Markup:
    """The estimates of `check` beside their exact values, collapsed if there are many."""
    header, rows = check.tables[0]
    rows = [[_format_checked_quantity(quantity), *cells] for quantity, *cells in rows]
    table = render_table(TextTable(header, rows))
    if len(rows) <= MAX_EXPANDED_ROWS:
        return table
    return render_details(f"All {len(rows):,} rows; the largest |z| is {check.worst_z:.1f}", table)


def _build_convergence_sections(fit: Fit) -> list[Section]:
    """ArviZ's diagnostics, or no section if the draws are invalid or constant."""
    scalars = fit.scalars
    if fit.check.defects or not any(np.ptp(values) for values in scalars.values()):
        return []
    summary_names = _select_lowest_ess_scalars(fit, MAX_SUMMARY_SCALARS)
    summary = render_table(diagnostics.build_summary_table(fit, summary_names))
    if len(summary_names) > MAX_EXPANDED_ROWS:
        summary = render_details(f"ArviZ's summary of {len(summary_names)} variables", summary)
    plotted_names = [
        name
        for name in _select_lowest_ess_scalars(fit, MAX_PLOTTED_SCALARS)
        if np.ptp(scalars[name])
    ]
    caption = "Trace plot: good chains overlap."
    figures = [render_figure(diagnostics.trace(fit, plotted_names), caption)]
    chain_count, _ = fit.shape
    if chain_count > 1:
        caption = "Rank plot of thinned draws: good chains stay near zero, with a large p-value."
        figures.append(render_figure(diagnostics.ranks(fit, plotted_names), caption))
    text = f"ArviZ's diagnostics, with {fit.check.divergences:,} divergent transitions."
    if len(scalars) > MAX_PLOTTED_SCALARS:
        text += (
            f" Plots show the {len(plotted_names)} variables, of {len(scalars):,}, with the fewest "
            f"effective draws."
        )
    return [Section("Convergence", [render_text(text), summary, render_row(*figures)])]


def _build_approximation_section(fit: Fit) -> Section:
    """The section on a variational `fit`."""
    text = (
        f"These are {fit.summary}. The ELBO's gap to the log evidence is the KL divergence from "
        f"the approximation to the posterior."
    )
    blocks = [render_text(text)]
    if fit.check.rows and len(fit.check.diagnostics) > 1:
        caption = "The most correlated pair. Mean-field ADVI cannot tilt, and so is too narrow."
        blocks.append(render_figure(joint(fit), caption))
    return Section("The approximation", blocks)


def _build_evidence_section(evidence: Evidence | EvidenceError) -> Section:
    """The log evidence and its decomposition, or the error that estimating it raised."""
    if isinstance(evidence, EvidenceError):
        return Section("Evidence", [render_text(f"There is no trustworthy evidence: {evidence}")])
    blocks = [
        render_text(f"{evidence.headline} It means something only beside another model's."),
        render_formula(*EVIDENCE_DECOMPOSITION),
        *map(render_table, evidence.tables),
    ]
    return Section("Evidence", blocks)


def _build_predictive_check_section(posterior: Posterior, model_fit: ModelFit) -> Section:
    """The prior and posterior predictive checks, and the LOO-PIT tests of `model_fit`."""
    note = _describe_subsampling(posterior.model)
    blocks = [render_text(f"Data simulated from a sound model look like the real data. {note}")]
    figures = []
    for group in ("prior", "posterior"):
        caption = f"The {group} predictive check of the mean observation."
        try:
            figures.append(render_figure(diagnostics.predictive_check(posterior, group), caption))
        except InputError as error:
            blocks.append(render_text(f"There is no {group} check: {error}."))
    if model_fit.pit is not None:
        caption = (
            "Where each row fell in its prediction from the others (LOO-PIT), against uniform."
        )
        figures.append(render_figure(diagnostics.plot_loo_pit(model_fit.pit[0]), caption))
    if model_fit.p_values:
        text = (
            f"Each row is also predicted from the others. A p-value under {model_fit.limit:.2g} is "
            f"a misfit."
        )
        blocks += [render_text(text), *map(render_table, model_fit.tables)]
    return Section("Does the model suit the data?", [*blocks, render_row(*figures)])


def _build_loo_section(posterior: Posterior) -> Section:
    """Leave-one-out cross-validation by PSIS and, where it is available, exactly."""
    model = posterior.model
    rows = subsample_rows(model.n)
    blocks = [
        render_text(
            "Leave-one-out cross-validation (LOO) sums the log probability of each observation "
            "given all the others. It scores prediction, and is not the evidence. "
            + _describe_subsampling(model)
        )
    ]
    table_rows = []
    try:
        loo = compute_loo(model, posterior.draws, rows)
    except InputError as error:
        blocks.append(render_text(f"ArviZ cannot estimate it here: {error}."))
    else:
        estimates = [f"{value:.2f}" for value in (loo.elpd, loo.se, loo.p)]
        unreliable_count = int((loo.pareto_k > loo.good_k).sum())
        table_rows.append(["ArviZ, from draws", *estimates, f"{unreliable_count:,}"])
    exact = model.find_exact()
    if exact and (model.n <= MAX_EXACT_LOO_ROWS or model.rules_out_data):
        pointwise_elpd = exact.compute_log_loo(rows)
        if pointwise_elpd is not None:
            standard_error = pointwise_elpd.std() * len(pointwise_elpd) ** 0.5
            estimates = [f"{pointwise_elpd.sum():.2f}", f"{standard_error:.2f}"]
            table_rows.append(["exact", *estimates, "", ""])
    if table_rows:
        header = ["LOO", "elpd", "se", "p_loo", "unreliable rows"]
        blocks.append(render_table(TextTable(header, table_rows)))
    return Section("Cross-validation", blocks)


def _describe_subsampling(model: Model) -> str:
    """A sentence on the subsample of rows, or "" if all rows of `model` are used."""
    row_count = len(subsample_rows(model.n))
    if row_count == model.n:
        return ""
    return f"This uses a random {row_count:,} of the {model.n:,} rows."
