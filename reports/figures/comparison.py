"""Figures of a comparison of models. Each lists the models in their input order."""

from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayeszoo.inference.workflow.compare import JEFFREYS_SCALE, Comparison
from bayeszoo.inference.workflow.compare.table import PLAIN_TEXT
from bayeszoo.inference.workflow.sensitivity import Sensitivity
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    LINE_STYLES,
    ORANGE,
    add_legend,
    apply_style,
    create_axes,
    get_line_style,
    truncate_label,
)

MAX_PLOTTED_LOG10_FACTOR = 2.93
"""A larger log₁₀ Bayes factor is drawn as an arrowhead here, just inside the axis limit of 3."""


def _get_displayed_names(comparison: Comparison) -> list[str]:
    """The names of the models that `comparison` displays, in input order and not by rank."""
    displayed = set(comparison.displayed_names)
    return [name for name in comparison.models if name in displayed]


def _create_model_axes(names: list[str], **properties: object) -> tuple[Figure, Axes]:
    """Axes with `names[i]` at y = i, from top to bottom."""
    height = max(2.7, 1.3 + 0.5 * len(names))
    figure, axes = create_axes(height, ylim=(len(names) - 0.5, -0.5), **properties)
    axes.set_yticks(range(len(names)), [truncate_label(name, 20) for name in names])
    return figure, axes


@apply_style
def probabilities(comparison: Comparison) -> Figure:
    """Plot the prior and the posterior probability of each model in `comparison`."""
    names = _get_displayed_names(comparison)
    figure, axes = _create_model_axes(names, xlabel="probability of the model", xlim=(0, 1.18))
    positions = np.arange(len(names))
    priors = [comparison.prior[name] for name in names]
    posteriors = [comparison.probabilities[name] for name in names]
    axes.barh(positions - 0.19, priors, 0.36, color=GREY, label="prior")
    bars = axes.barh(positions + 0.19, posteriors, 0.36, color=BLUE, label="posterior")
    axes.bar_label(bars, [f"{probability:.3g}" for probability in posteriors], padding=3)
    axes.set_xticks(np.linspace(0, 1, 5))
    add_legend(axes)
    return figure


@apply_style
def accuracy_and_complexity(comparison: Comparison) -> Figure:
    """Plot each model's complexity, stacked on its accuracy deficit from the most accurate one."""
    names = [
        name
        for name in _get_displayed_names(comparison)
        if comparison.evidences[name].log_evidence > -np.inf
    ]
    figure, axes = _create_model_axes(names, xlabel="cost in nats (less is better)")
    positions = np.arange(len(names))
    accuracies = np.array([comparison.evidences[name].accuracy for name in names])
    complexities = [comparison.evidences[name].complexity for name in names]
    deficits = accuracies.max() - accuracies
    axes.barh(
        positions, deficits, 0.6, color=ORANGE, hatch="//", edgecolor="white", label="accuracy lost"
    )
    axes.barh(positions, complexities, 0.6, left=deficits, color=BLUE, label="complexity")
    add_legend(axes)
    return figure


@apply_style
def jeffreys_scale(comparison: Comparison) -> Figure:
    """Plot the Bayes factor of the model with the highest evidence over each other model."""
    names = _get_displayed_names(comparison)
    best_name = max(names, key=lambda name: comparison.evidences[name].log_evidence)
    other_names = [name for name in names if name != best_name]
    xlabel = f"log₁₀ Bayes factor for {truncate_label(best_name, 18)}"
    figure, axes = _create_model_axes(other_names, xlabel=xlabel, xlim=(0, 3))
    for index, (start, end) in enumerate(pairwise([*JEFFREYS_SCALE, 3])):
        axes.axvspan(start, end, color=BLUE, alpha=0.05 + 0.1 * index, linewidth=0)
        axes.text(
            (start + end) / 2,
            1.03,
            JEFFREYS_SCALE[start].replace("worth ", "worth\n"),
            transform=axes.get_xaxis_transform(),
            ha="center",
            rotation=90,
            size=8.5,
        )
    for y, name in enumerate(other_names):
        factor = comparison.bayes_factor(best_name, name)
        x = min(factor.log10, MAX_PLOTTED_LOG10_FACTOR)
        marker = ">" if x < factor.log10 else "o"
        error = 2 * factor.error / np.log(10)
        axes.errorbar(x, y, xerr=error, fmt=marker, color=BLACK, clip_on=False)
        axes.annotate(
            f"{factor.log10:.2f}".replace("inf", "∞"),
            xy=(x, y),
            xytext=(-9 if x > 2 else 9, 0),
            textcoords="offset points",
            va="center",
            ha="right" if x > 2 else "left",
        )
    return figure


@apply_style
def relative_evidence(comparison: Comparison) -> Figure:
    """Plot each model's posterior probability against the number of observations."""
    history = comparison.history(1000)
    figure, axes = create_axes(
        xlabel=f"{history.index.name} seen", ylabel="probability of the model", ylim=(-0.02, 1.02)
    )
    for index, (name, series) in enumerate(history.items()):
        axes.plot(series.index, series, get_line_style(index), linewidth=2, label=name)
    add_legend(axes)
    return figure


@apply_style
def sensitivity(result: Sensitivity) -> Figure:
    """Plot each Bayes factor over the null against the prior's scale, ± two standard errors."""
    ylabel = f"Bayes factor over {truncate_label(result.null, 20)}"
    figure, axes = create_axes(3.6, xlabel=truncate_label(result.label), ylabel=ylabel)
    for index, name in enumerate(result.displayed_names):
        log10_factors, errors = np.array(result.factors[name]).T / np.log(10)
        label = truncate_label(name, 22)
        (line,) = axes.plot(
            result.values, log10_factors, LINE_STYLES[index], marker=".", label=label
        )
        axes.fill_between(
            result.values,
            log10_factors - 2 * errors,
            log10_factors + 2 * errors,
            color=line.get_color(),
            alpha=0.25,
            linewidth=0,
        )
    add_legend(axes)
    _format_bayes_factor_axis(axes)
    if 0 < 8 * result.values[0] <= result.values[-1]:
        axes.set_xscale("log")
        if result.values[-1] <= 1000 * result.values[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def _format_bayes_factor_axis(axes: Axes) -> None:
    """Shade Jeffreys' categories on the y axis, and label its log₁₀ values as Bayes factors.

    The axis stays linear in the logarithm, since the factors themselves may overflow.
    """
    axes.axhline(0, color=BLACK, linewidth=0.8)
    low, high = axes.get_ylim()
    low, high = axes.set_ylim(min(low, -0.6), max(high, 0.6))
    for threshold in list(JEFFREYS_SCALE)[1:]:
        for edges in ((threshold, max(high, threshold)), (min(low, -threshold), -threshold)):
            axes.axhspan(*edges, color=GREY, alpha=0.1, linewidth=0, zorder=0)
    if high - low > 4:
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        ticks = np.add.outer(np.arange(-4, 5), np.log10([1, 3])).ravel()
        axes.set_yticks(ticks[(low <= ticks) & (ticks <= high)])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: _format_power_of_ten(tick)))


def _format_power_of_ten(exponent: float) -> str:
    """10^`exponent` as a decimal, or with a superscript if it has four or more zeros."""
    if abs(exponent) < 4:
        return f"{10**exponent:g}"
    return PLAIN_TEXT.format_number("1", round(exponent)).removeprefix("1 × ")
