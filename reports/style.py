"""The Matplotlib style of every figure, its shared axes helpers, and SVG output."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, which colour-blind readers can distinguish.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY_BLUE = "#56B4E9"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, SKY_BLUE)
BLACK = "#1B1F24"
GREY = "#8A9099"

LINE_STYLES = ("-", "--", "-.", ":")
FIGURE_WIDTH = 4.8
"""In inches, which is legible on a phone."""
MAX_VECTOR_POINTS = 600
"""A line with more points is rasterized, to keep the SVG small."""
SYMBOLS = {"mu": "μ", "epsilon": "ε", "sigma": "σ"}

RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, so the browser's fonts cover every script
    "svg.hashsalt": "bayeszoo",
    "text.parse_math": False,  # a column name such as $x$ is not a formula
    "text.usetex": False,
}


@contextmanager
def use_style() -> Iterator[None]:
    """Apply `RC_PARAMS`, and suppress the plotting warnings that a user cannot act on."""
    with mpl.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", module="arviz_plots")
        yield


def apply_style[**P](plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Decorate `plot` so that it runs inside `use_style`."""

    @wraps(plot)
    def plot_with_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with use_style():
            return plot(*args, **kwargs)

    return plot_with_style


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_svg_(self) -> str:
        return render_svg(self)


def create_axes(height: float = 3.4, **properties: Any) -> tuple[Figure, Axes]:
    """A figure of `height` inches with one axes, to which `properties` are passed."""
    figure = NotebookFigure(figsize=(FIGURE_WIDTH, height))
    return figure, figure.add_subplot(**properties)


def get_line_style(index: int) -> str:
    """The line style for series `index`, cycling through `LINE_STYLES`."""
    return LINE_STYLES[index % len(LINE_STYLES)]


def add_legend(axes: Axes, column_count: int = 2) -> None:
    """Add a legend above `axes`. Unlike Matplotlib's default, it keeps labels that start with _."""
    artists: list[Any] = [*axes.lines, *axes.collections, *axes.patches, *axes.containers]
    default_prefixes = ("_child", "_nolegend_", "_container")
    handles = [
        artist for artist in artists if not str(artist.get_label()).startswith(default_prefixes)
    ]
    axes.legend(
        handles,
        [truncate_label(artist.get_label()) for artist in handles],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=column_count,
        borderaxespad=0.2,
    )


def truncate_label(label: Any, max_length: int = 44) -> str:
    """`label` in at most `max_length` characters, with unprintable ones replaced by spaces."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_symbol(name: str) -> str:
    """Replace the variable in `name` by its Greek letter, keeping any index in brackets."""
    variable, bracket, index = name.partition("[")
    return SYMBOLS.get(variable, variable) + bracket + index


def render_svg(figure: Figure) -> str:
    """`figure` as a reproducible <svg> element, with no XML prolog or metadata."""
    for line in figure.findobj(Line2D):
        line.set_rasterized(np.size(line.get_xdata()) > MAX_VECTOR_POINTS)
    buffer = io.StringIO()
    with use_style():
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=170, metadata=metadata)
    document = buffer.getvalue()
    return document[document.index("<svg") :]
