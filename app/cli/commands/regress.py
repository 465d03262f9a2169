"""`bayeszoo regress`: fit a regression to a table, or average over polynomial degrees."""

from argparse import Namespace

import numpy as np
import pandas as pd

from bayeszoo.cli.analysis import analyse_candidate_models
from bayeszoo.cli.output import Output
from bayeszoo.cli.prediction import (
    read_prediction_request,
    report_extrapolation,
    write_prediction_columns,
)
from bayeszoo.cli.table_analysis import analyse_table_model, get_output_stem, read_training_table
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.compare import Comparison
from bayeszoo.io.selection import select_features
from bayeszoo.models.base import TableModel
from bayeszoo.models.registry import get_model_class

CLASS_NAME_BY_MODEL = {
    "linear": "LinearRegression",
    "gp": "GPRegression",
    "network": "NetworkRegression",
}
MODEL_BY_OPTION = {"degree": "linear", "width": "network"}
PREDICTIVE_DRAW_COUNT = 2000  # exact draws per model, for the predictive standard deviation


def run_command(arguments: Namespace, output: Output) -> None:
    """Fit the regression that `arguments` select to the column `arguments.response`."""
    model_options = _list_model_options(arguments)
    table = read_training_table(arguments, output, arguments.response)
    selection = select_features(
        table, arguments.features, response=arguments.response, drop_missing=arguments.drop_missing
    )
    output.add_notes(*selection.notes)
    regression_class = get_model_class(CLASS_NAME_BY_MODEL[arguments.model])
    y = pd.Series(selection.y, name=table.resolve_name(arguments.response))
    models = [regression_class(selection.X, y, **options) for options in model_options]
    if len(models) == 1:
        analyse_table_model(models[0], selection.row_numbers, arguments, output)
    else:
        _compare_degrees({f"degree {model.degree}": model for model in models}, arguments, output)


def _list_model_options(arguments: Namespace) -> list[dict[str, int]]:
    """Return the constructor's keyword arguments for each model that `arguments` specify."""
    for option, model_name in MODEL_BY_OPTION.items():
        if getattr(arguments, option) is not None and arguments.model != model_name:
            raise InputError(f"--{option} does not apply to --model {arguments.model}")
    if arguments.width is not None:
        return [{"width": arguments.width}]
    distinct_degrees = dict.fromkeys(arguments.degree or [])
    return [{"degree": degree} for degree in distinct_degrees] or [{}]


def _compare_degrees(models: dict[str, TableModel], arguments: Namespace, output: Output) -> None:
    """Compare the polynomial `models`, and predict any --predict table with their average."""
    first_model = next(iter(models.values()))
    request = read_prediction_request(first_model, arguments, output) if arguments.predict else None
    comparison = analyse_candidate_models(models, get_output_stem(arguments), arguments, output)
    if request is not None:
        with report_extrapolation(request, output):
            columns = _compute_averaged_predictions(comparison, models, request.X)
        output.print_text("Averaged over the degrees:")
        write_prediction_columns(columns, request, output)


def _compute_averaged_predictions(
    comparison: Comparison, models: dict[str, TableModel], X: pd.DataFrame
) -> dict[str, np.ndarray]:
    """Compute the model-averaged predictive mean and sd at `X`, by the law of total variance."""
    mean = comparison.predict(X)
    sd = np.zeros(len(X))
    for name, model in models.items():
        draws = model.exact().thin_draws(PREDICTIVE_DRAW_COUNT)
        columns = model.build_prediction_columns(draws, X, comparison.predict_with(name, X))
        rms_deviation = np.hypot(columns["sd"], columns["prediction"] - mean)
        sd = np.hypot(sd, np.sqrt(comparison.probabilities[name]) * rms_deviation)
    return {"prediction": mean, "sd": sd}
