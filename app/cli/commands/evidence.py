"""`bayeszoo evidence`: estimate the evidence of PyMC models in Python files, and compare them."""

from argparse import Namespace
from pathlib import Path

import pymc as pm

from bayeszoo.cli.analysis import get_evidence_metrics, report_comparison
from bayeszoo.cli.output import Output
from bayeszoo.cli.user_code import ObjectReference, execute_file, parse_reference
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.core.results import Evidence
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.compare import compare
from bayeszoo.inference.workflow.evidence import evidence
from bayeszoo.inference.workflow.fit import Fit, fit
from bayeszoo.inference.workflow.user_model import as_model

ESTIMATOR_OPTIONS = ("seed", "target_error", "potentials", "max_seconds")


def run_command(arguments: Namespace, output: Output) -> None:
    """Estimate the evidence of each model in `arguments.files`, and compare them if several."""
    if len(set(arguments.files)) < len(arguments.files):
        raise InputError("a model is named twice")
    references = [parse_reference(text) for text in arguments.files]
    output.protect_inputs(*(str(reference.path) for reference in references))
    names = [f"{path.stem}:{name}" if name else path.stem for path, name in references]
    if len(set(names)) < len(names):
        names = arguments.files
    report_path = output.reserve_report_path("evidence")
    models = {
        name: _load_model(reference) for name, reference in zip(names, references, strict=True)
    }
    options = {name: getattr(arguments, name) for name in ESTIMATOR_OPTIONS}

    if len(models) > 1:
        comparison = compare(models, **options)
        for name, estimate in comparison.evidences.items():
            output.add_notes(*(f"{name}: {note}" for note in estimate.notes))
        output.metrics["check_passed"] = True  # an estimate that fails its diagnostics raises
        report_comparison(comparison, report_path, output)
        return

    (model,) = models.values()
    estimate = evidence(model, **options)
    output.metrics |= {"n": model.n, "check_passed": True, **get_evidence_metrics(estimate)}
    output.metrics |= {"accuracy": estimate.accuracy, "complexity": estimate.complexity}
    output.print_text(estimate)
    if report_path and model.layout.shapes and estimate.log_evidence > float("-inf"):
        _write_model_report(model, estimate, report_path, arguments.seed, output)


def _write_model_report(
    model: Model, estimate: Evidence, path: Path, seed: int, output: Output
) -> None:
    """Write the report of `model` to `path`, from the draws of `estimate` or from a new fit."""
    from bayeszoo.reports.report import report

    provenance = output.provenance
    # The estimator's draws weight every mode correctly, which a new run of NUTS might not.
    if estimate.method != "exact" and not any(model.estimators().values()):
        posterior = Fit(model, model.layout.read_datatree(estimate.draws()), seed, 0)
        provenance["sampling"] = f"the draws of {estimate.method}"
    else:
        posterior = fit(model, seed=seed)
    output.report_file("report", report(posterior, path, evidence=estimate, record=provenance))


def _load_model(reference: ObjectReference) -> Model:
    """Load the model or model factory in `reference`; by default `model()`, or the only model."""
    path, name = reference
    with execute_file(path) as namespace:
        candidate = namespace.get(name or "model")
        if callable(candidate) and not isinstance(candidate, Model | pm.Model):
            return as_model(candidate())
    models = {key: value for key, value in namespace.items() if isinstance(value, Model | pm.Model)}
    if name in models:
        return as_model(models[name])
    if not name and len({id(model) for model in models.values()}) == 1:
        return as_model(next(iter(models.values())))
    if not models:
        raise InputError(
            f"{path} defines no pm.Model at its top level, and no function {name or 'model'}()"
        )
    raise InputError(f"{path} defines the models {', '.join(models)}; choose one as {path}:NAME")
