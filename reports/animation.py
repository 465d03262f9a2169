"""A figure whose lines are animated in the browser, by templates/page.js."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from bayeszoo.reports.markup import render_macro
from bayeszoo.reports.style import render_svg

SVG_DPI = 72
"""At this resolution, Matplotlib's display coordinates equal the SVG's user units."""


class Frame(NamedTuple):
    """One frame. `curves` has the y values of the first lines of the figure's first axes."""

    label: str
    curves: Sequence[np.ndarray]


def render_animation(
    element_id: str, figure: Figure, frames: Sequence[Frame], caption: str
) -> Markup:
    """Embed `figure`, which must show the last of `frames`, with a slider and a play button."""
    axes = figure.axes[0]
    lines = axes.lines[: len(frames[0].curves)]
    for index, line in enumerate(lines):
        line.set_gid(f"{element_id}-{index}")
    figure.set_dpi(SVG_DPI)
    svg = render_svg(figure)  # this also fixes the layout, which the transform depends on
    (left, bottom), (right, top) = axes.transAxes.transform([(0, 0), (1, 1)]).tolist()
    x_min, x_max = axes.get_xlim()
    y_min, y_max = axes.get_ylim()
    x_fractions = (np.asarray(lines[0].get_xdata()) - x_min) / (x_max - x_min)
    y_fractions = (np.array([frame.curves for frame in frames]) - y_min) / (y_max - y_min)
    # Integer tenths of an SVG unit keep the JSON small.
    y_offsets = 10 * (top - bottom) * np.clip(y_fractions, -1, 2)
    data = {
        "across": (left + x_fractions * (right - left)).round(1).tolist(),
        "floor": figure.bbox.height - bottom,
        "tenths": y_offsets.round().astype(int).tolist(),
        "labels": [frame.label for frame in frames],
    }
    return render_macro("render_animation", element_id, Markup(svg), data, caption)
