"""The reports on a sampler: its audit scorecard, and its simulation-based calibration."""

from bayeszoo.inference.workflow.audit import Scorecard
from bayeszoo.inference.workflow.calibration import Calibration
from bayeszoo.reports.figures.diagnostics import calibration_ranks
from bayeszoo.reports.markup import render_figure, render_paragraph, render_table, render_text
from bayeszoo.reports.page import CheckStatus, Page, Section


def build_scorecard_page(scorecard: Scorecard) -> Page:
    """The report on the result of `bz.audit`, with one section for each sampler."""
    method = render_paragraph(
        r"Each sampler had one run on each model's example, and its draws went to bz.check. A "
        r"pass needs every $z$ within the limit, enough effective draws, a good R-hat and no "
        r"divergence. Speed is the smallest bulk ESS over the run's time, compilation included."
    )
    sections = [Section("Method", [method])]
    for sampler, table in zip(scorecard.samplers, scorecard.tables, strict=True):
        details = [
            render_text(f"{row.model}: {row.detail}.")
            for row in scorecard.get_scores(sampler)
            if row.detail
        ]
        sections.append(Section(sampler, [render_table(table), *details]))
    message = "No run failed."
    if scorecard.failures:
        message = f"{len(scorecard.failures)} of {len(scorecard.rows)} runs did not pass."
    record = {
        "seed": str(scorecard.seed),
        "time allowed": f"{scorecard.timeout:g} s a run",
        "command": f"bz.audit(sampler, seed={scorecard.seed}, timeout={scorecard.timeout:g})",
    }
    status = CheckStatus(scorecard.passed, message)
    return Page("Sampler audit", scorecard.headline, status, sections, record)


def build_calibration_page(calibration: Calibration) -> Page:
    """The report on the result of `bz.calibrate`."""
    blocks = [
        render_paragraph(
            "If the sampler is right, the true value is just one more posterior draw, so its rank "
            "is uniform."
        ),
        render_figure(
            calibration_ranks(calibration),
            "The least uniform ranks, as their cdf less the uniform cdf. The p-values here are "
            "ArviZ's; the verdict uses the Cramér–von Mises tests below.",
        ),
        *map(render_table, calibration.tables),
    ]
    simulation_count = len(next(iter(calibration.ranks.values())))
    record = calibration.model.describe_settings() | {
        "seed": str(calibration.seed),
        "command": f"bz.calibrate(model, sampler, {simulation_count}, seed={calibration.seed})",
    }
    message = "The ranks look uniform." if calibration.passed else "The ranks are not uniform."
    return Page(
        title=f"Calibration: {calibration.model.title}",
        summary=calibration.headline,
        status=CheckStatus(calibration.passed, message),
        sections=[Section("Ranks", blocks)],
        record=record,
    )
