"""The figure of the evidence for each degree of a polynomial regression."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.errors import InputError
from bayeszoo.models.linear_regression import LinearRegression
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    apply_style,
    create_axes,
)

MIN_HIGHEST_DEGREE = 8
"""Degrees are scored at least up to this one, so that the evidence's maximum is visible."""


class DegreeScores(NamedTuple):
    """The exact log evidence and accuracy, indexed by degree."""

    log_evidences: np.ndarray
    accuracies: np.ndarray


def compute_degree_scores(model: LinearRegression) -> DegreeScores:
    """Score degrees from 0 to beyond that of `model`, stopping at the first that is invalid."""
    log_evidences = []
    accuracies = []
    with suppress(InputError):
        for degree in range(max(model.degree + 2, MIN_HIGHEST_DEGREE) + 1):
            exact = model.with_degree(degree).exact()
            log_evidences.append(exact.log_evidence)
            accuracies.append(exact.accuracy)
    return DegreeScores(np.array(log_evidences), np.array(accuracies))


@apply_style
def plot_evidence_by_degree(model: LinearRegression, scores: DegreeScores | None = None) -> Figure:
    """Plot `scores`, by default those of `model`, and circle the highest evidence."""
    log_evidences, accuracies = scores or compute_degree_scores(model)
    figure, axes = create_axes(xlabel="degree", ylabel="nats", xticks=range(len(log_evidences)))
    axes.axvline(model.degree, color=GREY, linewidth=1, linestyle=":", label="this model")
    axes.plot(accuracies, "s--", color=ORANGE, markersize=4, label="accuracy")
    axes.plot(log_evidences, "o-", color=BLUE, label="log evidence")
    axes.plot(
        log_evidences.argmax(),
        log_evidences.max(),
        "o",
        color=BLACK,
        markersize=13,
        fillstyle="none",
    )
    add_legend(axes, 3)
    return figure
