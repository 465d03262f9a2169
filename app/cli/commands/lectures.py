"""`bayeszoo lectures`: fit the three lecture models, and write the lectures as a static site."""

from argparse import Namespace
from typing import Any

from bayeszoo.cli.analysis import fit_and_check, get_evidence_metrics
from bayeszoo.cli.output import Output
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.models.registry import ZOO, get_model_class

LECTURE_MODELS = ("Coin", "HardClassifier", "NoisyClassifier")
LECTURE_PAGES = ("de_vries", "neal")


def run_command(arguments: Namespace, output: Output) -> None:
    """Fit and check the example of each lecture model, and write the site to `arguments.out`."""
    if output.directory != arguments.out:
        raise InputError("the lectures are several pages, so --out must be a directory")
    index_path = output.reserve_report_path("index")
    for stem in (*LECTURE_PAGES, *(ZOO[class_name] for class_name in LECTURE_MODELS)):
        output.reserve_report_path(stem)

    posteriors = {}
    model_metrics: dict[str, dict[str, Any]] = {}
    for class_name in LECTURE_MODELS:
        name = ZOO[class_name]
        model = get_model_class(class_name).example()
        output.print_text(f"{model.title} ({model.description})")
        result = fit_and_check(model, arguments, output, check_graph=True)
        estimate = evidence(model)
        posteriors[name] = result.posterior
        model_metrics[name] = result.metrics | get_evidence_metrics(estimate)
        output.print_text(f"{estimate.headline}\n")
    output.metrics["models"] = model_metrics
    output.metrics |= {key: model_metrics["coin"][key] for key in ("n", "log_evidence", "p_heads")}

    if index_path:
        from bayeszoo.reports.lectures.site import write_site

        write_site(posteriors, output.directory, arguments.seed, output.command_line)
        output.report_file("report", index_path)
