"""Figures that compare a classifier's fitted probabilities with the observed labels."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import WeightedClassifier
from bayeszoo.reports.style import BLACK, BLUE, GREY, apply_style, create_axes, truncate_label

MAX_FITTED_ROWS = 10_000
"""Rows at which probabilities are computed, which bounds the time."""
MAX_ANNOTATED_CLASSES = 8
"""With more classes the cells are too small for numbers, and a colour bar is drawn."""
RELIABILITY_BIN_COUNT = 10


class _FittedRows(NamedTuple):
    probabilities: np.ndarray
    labels: np.ndarray


def _predict_training_rows(posterior: Posterior[WeightedClassifier]) -> _FittedRows:
    """The predictive probabilities and the observed labels at a subsample of the data."""
    model = posterior.model
    rows = subsample_rows(model.n, MAX_FITTED_ROWS)
    probabilities = model.predict(posterior.thin_draws(300), model.data.raw[rows])
    return _FittedRows(probabilities, model.observed(rows))


@apply_style
def reliability(posterior: Posterior[WeightedClassifier]) -> Figure:
    """Plot a reliability diagram for two classes, with 95% Wilson intervals."""
    from scipy.stats import binomtest

    probabilities, labels = _predict_training_rows(posterior)
    name = truncate_label(posterior.model.positive, 20)
    figure, axes = create_axes(xlabel=f"fitted P({name})", ylabel=f"share labelled {name}")
    axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
    bins = np.minimum(probabilities * RELIABILITY_BIN_COUNT, RELIABILITY_BIN_COUNT - 1).astype(int)
    for bin_index in np.unique(bins):
        in_bin = bins == bin_index
        test = binomtest(int(labels[in_bin].sum()), int(in_bin.sum()))
        interval = test.proportion_ci(method="wilson")
        axes.vlines(probabilities[in_bin].mean(), interval.low, interval.high, color=BLUE)
        axes.plot(probabilities[in_bin].mean(), labels[in_bin].mean(), "o", color=BLUE)
    return figure


@apply_style
def confusion(posterior: Posterior[WeightedClassifier]) -> Figure:
    """Plot the mean probability of each class by observed label, for three or more classes."""
    probabilities, labels = _predict_training_rows(posterior)
    class_count = len(posterior.model.classes)
    indicators = labels == np.arange(class_count)[:, None]
    means = indicators @ probabilities / np.maximum(indicators.sum(axis=1, keepdims=True), 1)
    figure, axes = create_axes(4.2, xlabel="class", ylabel="label")
    image = axes.imshow(means, cmap="Blues", vmin=0, vmax=1)
    names = [truncate_label(label, 12) for label in posterior.model.classes]
    font_size = min(10, 160 / class_count)
    axes.set_xticks(range(class_count), names, rotation=45, ha="right", size=font_size)
    axes.set_yticks(range(class_count), names, size=font_size)
    if class_count > MAX_ANNOTATED_CLASSES:
        figure.colorbar(image, aspect=30)
        return figure
    for (row, column), mean in np.ndenumerate(means):
        colour = "white" if mean > 0.5 else BLACK
        axes.text(column, row, f"{mean:.2f}", ha="center", va="center", color=colour, size=9)
    return figure
