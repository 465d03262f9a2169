"""`bayeszoo predict`: predict the rows of a table from a saved fit."""

from argparse import Namespace

from bayeszoo.cli.output import Output
from bayeszoo.cli.prediction import read_prediction_request, write_predictions
from bayeszoo.inference.errors import InputError
from bayeszoo.models.registry import load


def run_command(arguments: Namespace, output: Output) -> None:
    """Load `arguments.fit`, report its checks, and predict the rows of `arguments.predict`."""
    output.protect_inputs(arguments.fit, arguments.predict)
    fit = load(arguments.fit)
    if not fit.model.features:
        raise InputError(f"{arguments.fit} contains a {fit.model.title}, which has no features")
    request = read_prediction_request(fit.model, arguments, output)
    metrics = fit.answer().metrics
    output.metrics |= {"n": len(request.row_numbers)} | metrics
    output.report_check(fit.check)
    output.metrics["model_fit"] = output.report_model_fit(fit.model_fit)
    write_predictions(fit, request, output)
