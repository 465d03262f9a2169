"""Figures of a classifier's posterior: boundaries, predictions, decisions and margins."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.workflow.decide import decide
from bayeszoo.models.analysis.classifiers import compute_margins
from bayeszoo.models.unions import Classifier, LinearClassifier, WeightedClassifier
from bayeszoo.reports.figures.plane import (
    MAX_PLOTTED_POINTS,
    build_pixel_grid,
    compute_limits,
    create_plane_axes,
    draw_lines,
    draw_points,
)
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    apply_style,
    create_axes,
    truncate_label,
)

PROBABILITY_COLORMAP = LinearSegmentedColormap.from_list("probability", [ORANGE, "#F7F7F7", BLUE])
ACTION_COLOURS = ("#F3CF80", "#80B8D8", "#E3E5E8", "#80CEB9")
MAX_PLOTTED_WEIGHTS = 20
"""Components of the normal with an interval, so that their labels stay legible."""


@apply_style
def boundaries(posterior: Posterior[LinearClassifier], count: int = 60) -> Figure:
    """Plot the data of a two-feature model with `count` boundaries from `posterior`."""
    figure, axes = create_plane_axes(posterior.model)
    draw_points(axes, posterior.model)
    draws = posterior.thin_draws(count)
    draw_lines(axes, posterior.model, draws, color=BLUE, alpha=0.3, linewidth=0.9)
    add_legend(axes)
    return figure


def _predict_on_grid(
    posterior: Posterior[Classifier], resolution: int, draw_count: int
) -> np.ndarray:
    """The probability of the positive class, in shape (`resolution`, `resolution`)."""
    grid = build_pixel_grid(posterior.model, resolution).reshape(-1, 2)
    probabilities = posterior.model.predict(posterior.thin_draws(draw_count), grid)
    return probabilities.reshape(resolution, resolution)


def _plot_image_with_points(
    model: Classifier, pixels: np.ndarray, **image_options: Any
) -> tuple[Figure, AxesImage]:
    """Plot the data of `model` over `pixels`. `image_options` are passed to `imshow`."""
    figure, axes = create_plane_axes(model)
    extent = tuple(compute_limits(model).ravel())
    image = axes.imshow(pixels, origin="lower", extent=extent, aspect="auto", **image_options)
    draw_points(axes, model)
    add_legend(axes)
    return figure, image


@apply_style
def predictive_map(posterior: Posterior[Classifier], draws: int = 1000) -> Figure:
    """Plot the probability of the positive class over two features, from `draws` draws."""
    probabilities = _predict_on_grid(posterior, resolution=160, draw_count=draws)
    figure, image = _plot_image_with_points(
        posterior.model,
        probabilities,
        cmap=PROBABILITY_COLORMAP,
        vmin=0,
        vmax=1,
        interpolation="bilinear",
    )
    figure.colorbar(image, label=f"P({truncate_label(posterior.model.positive, 30)})", aspect=30)
    return figure


@apply_style
def decision_map(
    posterior: Posterior[Classifier], loss: Any = None, abstain: float | None = None
) -> Figure:
    """Plot the action of minimum expected loss. `loss` and `abstain` are as in `bz.decide`."""
    probabilities = _predict_on_grid(posterior, resolution=320, draw_count=1000)
    decision = decide(probabilities, loss, abstain=abstain)
    action_count = len(decision.actions)
    figure, image = _plot_image_with_points(
        posterior.model,
        decision.losses.argmin(axis=-1),
        cmap=ListedColormap(np.resize(ACTION_COLOURS, action_count)),
        vmin=-0.5,
        vmax=action_count - 0.5,
    )
    labels = [truncate_label(action, 16) for action in decision.actions]
    colorbar = figure.colorbar(image, aspect=30)
    colorbar.set_ticks(range(action_count), labels=labels, rotation=90, va="center")
    return figure


@apply_style
def predictive_curve(posterior: Posterior[Classifier], draws: int = 1000) -> Figure:
    """Plot the probability of the positive class against one feature, from `draws` draws."""
    model = posterior.model
    figure, axes = create_axes(
        xlabel=truncate_label(model.data.features[0]),
        ylabel=f"P({truncate_label(model.positive, 24)})",
    )
    ((low, high),) = compute_limits(model)
    grid = np.linspace(low, high, 400)
    axes.plot(grid, model.predict(posterior.thin_draws(draws), grid), linewidth=2.2)
    draw_points(axes, model, np.column_stack([model.data.raw, model.observed()]))
    add_legend(axes)
    return figure


@apply_style
def margins(posterior: Posterior[WeightedClassifier]) -> Figure:
    """Plot a histogram of the posterior mean linear predictor for each of two classes."""
    model = posterior.model
    draws = posterior.thin_draws()
    figure, axes = create_axes(xlabel=f"mean {model.likelihood.margin_name}", ylabel="rows")
    rows = subsample_rows(model.n, MAX_PLOTTED_POINTS)
    predictors = (model.data.signs * compute_margins(model, draws))[rows]
    bins = np.histogram_bin_edges(predictors, 40)
    for name, sign, colour in zip(model.data.class_names, (1, -1), (BLUE, ORANGE), strict=True):
        counts, _ = np.histogram(predictors[model.data.signs[rows] == sign], bins)
        axes.stairs(counts, bins, fill=True, alpha=0.65, color=colour, label=name)
    axes.axvline(0, color=BLACK, linewidth=1)
    add_legend(axes)
    return figure


@apply_style
def normal_intervals(posterior: Posterior[LinearClassifier]) -> Figure:
    """Plot the medians and 95% intervals of the largest components of the boundary's normal."""
    normals = posterior.thin_draws(4000)["normal"]
    low, median, high = np.quantile(normals, [0.025, 0.5, 0.975], axis=0)
    indices = np.argsort(np.abs(median))[-MAX_PLOTTED_WEIGHTS:]
    figure, axes = create_axes(max(3.4, 1 + 0.2 * len(indices)), xlabel="component of the normal")
    positions = np.arange(len(indices))
    axes.axvline(0, color=GREY, linewidth=1)
    axes.hlines(positions, low[indices], high[indices], color=BLUE)
    axes.plot(median[indices], positions, "o", color=BLUE)
    labels = [truncate_label(posterior.model.data.features[index], 24) for index in indices]
    axes.set_yticks(positions, labels, size=9)
    return figure
