"""Draw points and lines in a classifier's feature plane, in the features' units."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import Classifier
from bayeszoo.reports.style import (
    BLACK,
    create_axes,
    truncate_label,
)

MAX_PLOTTED_POINTS = 1000
"""Larger data sets are subsampled, to keep a scatter plot legible and its SVG small."""
DEFAULT_HALF_WIDTH = 3
"""In scaled units, for a feature with no range. It is the radius in Neal's example."""


def compute_limits(model: Classifier) -> np.ndarray:
    """The axis limits (low, high) for each feature: the range of the data, with a margin."""
    data = model.data
    low = data.points.min(axis=0, initial=np.inf)
    high = data.points.max(axis=0, initial=-np.inf)
    has_range = high > low
    constant_values = data.points[0] if model.n else np.zeros(data.dimension)
    low = np.where(has_range, low, np.minimum(constant_values, -DEFAULT_HALF_WIDTH))
    high = np.where(has_range, high, np.maximum(constant_values, DEFAULT_HALF_WIDTH))
    margin = 0.08 * (high - low)
    return (np.array([low - margin, high + margin]) * data.scale + data.centre).T


def create_plane_axes(model: Classifier) -> tuple[Figure, Axes]:
    """Labelled axes that span the two features of `model`."""
    xlabel, ylabel = map(truncate_label, model.data.features)
    xlim, ylim = compute_limits(model)
    figure, axes = create_axes(4.4, xlabel=xlabel, ylabel=ylabel, xlim=xlim, ylim=ylim)
    axes.spines[:].set_visible(True)
    axes.locator_params(nbins=6)
    return figure, axes


def build_pixel_grid(model: Classifier, resolution: int) -> np.ndarray:
    """The centres of `resolution` × `resolution` pixels, in shape (y, x, 2)."""
    limits = compute_limits(model)
    centres = [np.linspace(low, high, 2 * resolution + 1)[1::2] for low, high in limits]
    return np.stack(np.meshgrid(*centres), axis=-1)


def draw_points(axes: Axes, model: Classifier, positions: np.ndarray | None = None) -> None:
    """Draw positive points in black and negative points in white, as in Neal's slides.

    `positions` has shape (rows, 2), and defaults to the features.
    """
    rows = subsample_rows(model.n, MAX_PLOTTED_POINTS)
    if positions is None:
        positions = model.data.raw
    marker_size = 34 if len(rows) <= 150 else 12
    for name, sign in zip(model.data.class_names, (1, -1), strict=True):
        x, y = positions[rows[model.data.signs[rows] == sign]].T
        axes.scatter(
            x,
            y,
            s=marker_size,
            c=BLACK if sign > 0 else "white",
            edgecolors="white" if sign > 0 else BLACK,
            linewidths=0.7,
            label=f"label {name}" if len(name) < 3 else name,
            zorder=3,
        )


def draw_lines(axes: Axes, model: Classifier, draws: Draws, **style: object) -> None:
    """Draw the line normal · x = offset for each of `draws`, with the properties in `style`."""
    data = model.data
    scaled_limits = (compute_limits(model).T - data.centre) / data.scale
    endpoint_offsets = 2 * np.abs(scaled_limits).max() * np.array([-1, 1])[:, None]
    closest_points = draws["normal"] * draws["offset"][:, None]
    directions = draws["normal"][:, ::-1] * [-1, 1]
    endpoints = closest_points[:, None] + endpoint_offsets * directions[:, None]
    lines = LineCollection(list(endpoints * data.scale + data.centre))
    lines.set(**style)
    axes.add_collection(lines, autolim=False)
