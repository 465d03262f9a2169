"""`bayeszoo classify`: fit a classifier to a table, and rank the probably mislabelled rows."""

from argparse import Namespace

import numpy as np

from bayeszoo.cli.output import Output
from bayeszoo.cli.table_analysis import analyse_table_model, get_output_stem, read_training_table
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.io.selection import Selection, select_labelled_rows
from bayeszoo.models.analysis.classifiers import is_weighted_classifier, suspects
from bayeszoo.models.hard_classifier import HardClassifier
from bayeszoo.models.registry import get_model_class

CLASS_NAME_BY_MODEL = {
    "average": "AveragedClassifier",
    "logistic": "LogisticClassifier",
    "line": "NoisyClassifier",
    "gp": "GPClassifier",
    "network": "NetworkClassifier",
}
MODELS_WITH_NOISE = ("line", "logistic")
MODELS_WITH_RADIUS = ("line", "average")


def run_command(arguments: Namespace, output: Output) -> None:
    """Fit the classifier that `arguments` select to the column `arguments.label`."""
    selection = select_labelled_rows(
        read_training_table(arguments, output, arguments.label),
        arguments.label,
        arguments.features,
        positive=arguments.positive,
        drop_missing=arguments.drop_missing,
    )
    output.add_notes(*selection.notes)
    model = _build_model(selection, arguments)
    if arguments.exact and model.exact().log_evidence == -np.inf and not arguments.predict:
        _report_zero_evidence(model, output)
        return
    suspects_path = None
    if is_weighted_classifier(model) and not model.rules_out_data and output.writes_report:
        suspects_path = output.reserve_table_path(get_output_stem(arguments), "suspects")
    posterior = analyse_table_model(model, selection.row_numbers, arguments, output)
    if suspects_path:
        suspect_rows = suspects(posterior)
        suspect_rows.insert(0, "row", selection.row_numbers[suspect_rows.index])
        output.write_table("suspects", suspect_rows, suspects_path)


def _build_model(selection: Selection, arguments: Namespace) -> Model:
    """Build the classifier of `selection` that --model, --noise and --radius specify."""
    noise = arguments.noise
    model_name = arguments.model or ("average" if noise is None else "line")
    if noise is not None and model_name not in MODELS_WITH_NOISE:
        raise InputError(f"--noise does not apply to --model {model_name}")
    if arguments.radius is not None and model_name not in MODELS_WITH_RADIUS:
        raise InputError(f"--radius does not apply to --model {model_name}")
    options = {"standardize": not arguments.no_standardize, "positive": selection.positive}
    if model_name in MODELS_WITH_RADIUS:
        options["radius"] = arguments.radius
    if model_name == "line" and noise == 0:
        return HardClassifier(selection.X, selection.y, **options)
    if noise is not None:
        options["epsilon"] = None if noise == "learn" else noise
    return get_model_class(CLASS_NAME_BY_MODEL[model_name])(selection.X, selection.y, **options)


def _report_zero_evidence(model: Model, output: Output) -> None:
    """Report that the data has probability 0 under `model`, which is a result and not an error."""
    output.metrics |= {"n": model.n, "log_evidence": -np.inf, "method": "exact"}
    output.print_text("Log evidence -inf (exact).")
    try:
        model.exact().require_posterior()
    except InputError as error:
        output.add_notes(f"{error}.")
