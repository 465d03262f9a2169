"""The workflow that the commands share: fit, check, estimate the evidence, compare and report."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayeszoo.cli.output import Output
from bayeszoo.inference.core.model import Model, Posterior
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.workflow.adequacy import assess_model_fit
from bayeszoo.inference.workflow.compare import Comparison, compare
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.inference.workflow.fit import Fit, fit

SUGGESTED_DRAW_FACTOR = 4  # by which to lengthen chains that have not converged


class CheckedPosterior(NamedTuple):
    """A `posterior`, and the JSON `metrics` of its summary and its checks."""

    posterior: Posterior
    metrics: dict[str, Any]


def fit_and_check(
    model: Model, arguments: Namespace, output: Output, check_graph: bool = False
) -> CheckedPosterior:
    """Fit `model`, or solve it exactly with --exact, and print its summary and check results.

    `check_graph` is as in `bz.fit`.
    """
    if arguments.exact:
        posterior: Posterior = model.exact()
    else:
        posterior = fit(model, arguments.draws, seed=arguments.seed, check_graph=check_graph)
    sentence, metrics = posterior.answer()
    output.print_text(sentence)
    for sampler, check in posterior.checks.items():
        output.report_check(check, prefix=f"{sampler}: " if check_graph else "")
        metrics["check_passed"] = check.passed and metrics.get("check_passed", True)
        if sampler == "bz.fit" and any(row.problems for row in check.diagnostics):
            draw_count = next(iter(posterior.draws.values())).shape[1]
            output.add_notes(
                f"Each chain had {draw_count:,} draws; "
                f"try --draws {SUGGESTED_DRAW_FACTOR * draw_count}."
            )
    model_fit = posterior.model_fit if isinstance(posterior, Fit) else assess_model_fit(posterior)
    metrics = {"n": model.n, "model_fit": output.report_model_fit(model_fit)} | metrics
    return CheckedPosterior(posterior, metrics)


def get_evidence_metrics(estimate: Evidence) -> dict[str, Any]:
    """Return the JSON entries of the evidence `estimate`."""
    return {
        "log_evidence": estimate.log_evidence,
        "log_evidence_error": estimate.error,
        "method": estimate.method,
    }


def analyse_model(
    model: Model,
    stem: str,
    arguments: Namespace,
    output: Output,
    row_numbers: np.ndarray | None = None,
    check_graph: bool = False,
) -> Posterior:
    """Fit, check and optionally save `model`, estimate its evidence, and write `stem`.html.

    `row_numbers` are the numbers of the model's rows in the input file, for the report.
    """
    report_path = output.reserve_report_path(stem)
    save_path = getattr(arguments, "save", None)
    if save_path:
        if arguments.exact:
            raise InputError("--save stores MCMC draws, so it cannot be combined with --exact")
        output.reserve_path(save_path, "fit")

    output.print_text(f"{model.title} ({model.description})")
    posterior, metrics = fit_and_check(model, arguments, output, check_graph)
    output.metrics |= metrics
    _print_coefficients(model, output)
    if save_path and isinstance(posterior, Fit):
        posterior.save(save_path)
        output.report_file("fit", save_path)

    estimate: Evidence | EvidenceError
    try:
        estimate = evidence(model, seed=arguments.seed)
        output.metrics |= get_evidence_metrics(estimate)
        output.print_text(estimate.headline)
    except EvidenceError as error:  # the fit is valid without an evidence
        estimate = error
        output.metrics["log_evidence"] = None
        output.add_notes(f"There is no evidence: {error}.")

    if report_path:
        from bayeszoo.reports.report import report

        written_path = report(
            posterior,
            report_path,
            evidence=estimate,
            row_numbers=row_numbers,
            record=output.provenance,
        )
        output.report_file("report", written_path)
    return posterior


def analyse_candidate_models(
    models: Mapping[str, Model], stem: str, arguments: Namespace, output: Output
) -> Comparison:
    """Fit and check several `models` of the same data, compare them, and write `stem`.html."""
    if arguments.save:
        raise InputError("--save stores one fit, and this command compares several models")
    report_path = output.reserve_report_path(stem)
    posteriors = {}
    output.metrics["models"] = {}
    for name, model in models.items():
        output.print_text(f"{name}:")
        result = fit_and_check(model, arguments, output)
        posteriors[name] = result.posterior
        output.metrics["models"][name] = result.metrics
        output.print_text("")
    comparison = compare(models, seed=arguments.seed)
    report_comparison(comparison, report_path, output, posteriors)
    best_metrics = output.metrics["models"][comparison.best]
    output.metrics |= {
        key: best_metrics[key] for key in ("model_fit", "coefficients") if key in best_metrics
    }
    _print_coefficients(models[comparison.best], output, f"Coefficients of {comparison.best}")
    return comparison


def report_comparison(
    comparison: Comparison,
    report_path: Path | None,
    output: Output,
    posteriors: Mapping[str, Posterior] | None = None,
) -> None:
    """Print `comparison`, and write its report if `report_path` is not None.

    The top-level metrics are those of the best model. The report shows the checks of `posteriors`.
    """
    output.print_text(f"{comparison.headline}\n\n{comparison.evidence_table.to_text()}\n")
    best = comparison.best
    model_metrics = output.metrics.setdefault("models", {})
    for name, estimate in comparison.evidences.items():
        bayes_factor = comparison.bayes_factor(best, name)
        model_metrics.setdefault(name, {}).update(
            get_evidence_metrics(estimate),
            probability=comparison.probabilities[name],
            log_bayes_factor_of_best=bayes_factor.log,
            log_bayes_factor_error=bayes_factor.error,
        )
    output.metrics |= {"n": comparison.models[best].n, "best": best}
    output.metrics |= get_evidence_metrics(comparison.evidences[best])
    if report_path:
        from bayeszoo.reports.page import summarize_checks
        from bayeszoo.reports.pages.comparison import build_comparison_page

        output.print_text(f"{comparison.loo_table.to_text()}\n")
        page = build_comparison_page(comparison)
        status = summarize_checks(posteriors or {})
        status = page.status if status.passed is None else status
        page = replace(page, status=status, record={**page.record, **output.provenance})
        output.report_file("report", page.write_html(report_path))


def _print_coefficients(model: Model, output: Output, title: str = "Coefficients") -> None:
    """Print the coefficient table of `model` under `title`, if the model has one."""
    if build_table := getattr(model, "build_coefficient_table", None):
        output.print_text(
            f"\n{title} in the data's units, with 95% intervals:\n{build_table().to_text()}\n"
        )
