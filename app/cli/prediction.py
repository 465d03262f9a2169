"""Reading the table of rows to predict, and writing the predictions."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bayeszoo.cli.options import get_table_options
from bayeszoo.cli.output import Output
from bayeszoo.inference.core.model import Model, Posterior
from bayeszoo.inference.data.responses import ExtrapolationWarning
from bayeszoo.io.reading import read_table
from bayeszoo.io.selection import select_new_rows
from bayeszoo.models.analysis.clusters import clusters, is_mixture
from bayeszoo.models.base import TableModel
from bayeszoo.models.unions import GaussianMixture

MAX_PRINTED_ROWS = 10  # predictions in the terminal; the file has all of them


class PredictionRequest(NamedTuple):
    """The rows `X` to predict, their `row_numbers` in the input, and the reserved `output_path`."""

    X: pd.DataFrame
    row_numbers: np.ndarray
    output_path: Path


def read_prediction_request(
    model: Model, arguments: Namespace, output: Output
) -> PredictionRequest:
    """Read the columns of `model` from the table `arguments.predict`, and reserve an output."""
    options = get_table_options(arguments)
    if arguments.command != "predict":
        # A sheet, a header row and excluded columns refer to the training table only.
        header = 0 if arguments.header == 0 else None
        options |= {"sheet": None, "header": header, "exclude": []}
    data = cast(TableModel, model).data
    coding = data.coding or dict.fromkeys(data.features)
    table = read_table(arguments.predict, list(coding), **options)
    selection = select_new_rows(table, coding, drop_missing=arguments.drop_missing)
    output.add_notes(*selection.notes)
    stem = "new" if arguments.predict == "-" else Path(arguments.predict).stem
    output_path = output.reserve_table_path(stem, "predictions")
    return PredictionRequest(selection.X, selection.row_numbers, output_path)


def write_predictions(
    posterior: Posterior[TableModel], request: PredictionRequest, output: Output
) -> None:
    """Predict the rows of `request` from `posterior`, and print and write the result."""
    model = posterior.model
    with report_extrapolation(request, output):
        mean = posterior.predict(request.X)
        columns = model.build_prediction_columns(posterior.thin_draws(), request.X, mean)
    if is_mixture(model):
        assignments = clusters(cast("Posterior[GaussianMixture]", posterior), request.X)
        columns |= assignments.round(2).to_dict("list")
    write_prediction_columns(columns, request, output)
    if np.ndim(mean) == 2:  # a probability for each class
        output.metrics["predictions"] = mean


def write_prediction_columns(
    columns: dict[str, Any], request: PredictionRequest, output: Output
) -> None:
    """Print and write `columns`, the first of which becomes the JSON's "predictions"."""
    frame = pd.DataFrame(columns)
    frame.insert(0, "row", request.row_numbers, allow_duplicates=True)
    preview = frame.head(MAX_PRINTED_ROWS)
    output.print_text(preview.to_string(index=False, float_format="{:.4g}".format))
    output.metrics["predictions"] = next(iter(columns.values()))
    output.write_table("predictions", frame, request.output_path)


@contextmanager
def report_extrapolation(request: PredictionRequest, output: Output) -> Iterator[None]:
    """Convert warnings to notes, with row numbers in place of an ExtrapolationWarning's indices."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", ExtrapolationWarning)
        yield
    for record in records:
        warning = record.message
        if isinstance(warning, ExtrapolationWarning):
            (indices,) = warning.args
            row_numbers = request.row_numbers[indices]
            output.metrics["far_rows"] = row_numbers
            warning = ExtrapolationWarning(row_numbers)
        output.add_warning(warning)
