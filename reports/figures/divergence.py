"""The figure of the Kullback-Leibler divergence between two Gaussians."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.reports.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    add_legend,
    apply_style,
    create_axes,
)

GRID = np.linspace(-5, 5, 161)


def compute_divergence_curves(q: Any, p: Any) -> list[np.ndarray]:
    """On `GRID`: the densities of `p` and `q`, and the integrands of KL[q ‖ p] and KL[p ‖ q]."""
    log_ratio = q.logpdf(GRID) - p.logpdf(GRID)
    return [p.pdf(GRID), q.pdf(GRID), q.pdf(GRID) * log_ratio, -p.pdf(GRID) * log_ratio]


@apply_style
def two_gaussians(q: Any, p: Any) -> Figure:
    """Plot the frozen `scipy.stats.norm` distributions `q` and `p`, and both KL integrands."""
    figure, axes = create_axes(3.8, xlabel="z", ylim=(-0.3, 1.25))
    labels = ("p", "q", "q log(q/p)", "p log(p/q)")
    colours = (BLUE, ORANGE, GREEN, PURPLE)
    line_styles = ("-", "-", "--", ":")
    curves = compute_divergence_curves(q, p)
    for curve, label, colour, line_style in zip(curves, labels, colours, line_styles, strict=True):
        axes.plot(GRID, curve, line_style, color=colour, linewidth=2.2, label=label)
    axes.axhline(0, color=GREY, linewidth=0.8)
    add_legend(axes)
    return figure
