"""The workflow for a model of a training table, with an optional table of rows to predict."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from bayeszoo.cli.analysis import analyse_model
from bayeszoo.cli.options import get_table_options
from bayeszoo.cli.output import Output
from bayeszoo.cli.prediction import read_prediction_request, write_predictions
from bayeszoo.inference.core.model import Model, Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.io.reading import read_table
from bayeszoo.io.table import Table


def read_training_table(arguments: Namespace, output: Output, *target_names: str) -> Table:
    """Read the table `arguments.data`, which should have `target_names` and the --features."""
    if arguments.data == arguments.predict == "-":
        raise InputError("only one table can come from standard input")
    output.protect_inputs(arguments.data, arguments.predict)
    names = [*target_names, *(arguments.features or [])]
    return read_table(arguments.data, names, **get_table_options(arguments))


def get_output_stem(arguments: Namespace) -> str:
    """Return the stem of the output files: that of the input, or the command's name for stdin."""
    return arguments.command if arguments.data == "-" else Path(arguments.data).stem


def analyse_table_model(
    model: Model, row_numbers: np.ndarray, arguments: Namespace, output: Output
) -> Posterior:
    """Run `analyse_model`, and then predict the rows of any --predict table."""
    # Read before the fit, so that an invalid file fails early.
    request = read_prediction_request(model, arguments, output) if arguments.predict else None
    posterior = analyse_model(model, get_output_stem(arguments), arguments, output, row_numbers)
    if request is not None:
        write_predictions(posterior, request, output)
    return posterior
