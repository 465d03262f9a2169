"""The figure of a network's prior as it converges to a Gaussian process."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import erf

from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.models.unions import Network
from bayeszoo.reports.style import BLACK, BLUE, FIGURE_WIDTH, NotebookFigure, apply_style

PLOTTED_WIDTHS = (1, 2, 4, 100)
NETWORK_COUNT = 1500


@apply_style
def plot_prior_by_width(model: Network, seed: int = 0) -> Figure:
    """Plot prior draws of f minus its bias at the scaled inputs −1 and 1, for several widths.

    The ellipses are the contours of the infinite-width limit at one and two sds.
    """
    rng = create_rng(seed)
    layer = model.prior.layer
    points = np.outer([-1, 1], np.ones(layer.dimension))
    cholesky_factor = np.linalg.cholesky(layer.compute_limit_covariance(points) - 1)
    angles = np.linspace(0, 2 * np.pi, 100)
    ellipse = cholesky_factor @ [np.cos(angles), np.sin(angles)]
    limit = 3.5 * cholesky_factor[0, 0]
    figure = NotebookFigure(figsize=(FIGURE_WIDTH, FIGURE_WIDTH))
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, width in zip(panels.flat, PLOTTED_WIDTHS, strict=True):
        hidden_weights = rng.standard_normal((NETWORK_COUNT, layer.dimension + 1, width))
        output_sd = layer._replace(width=width).output_sds[0]
        output_weights = rng.normal(0, output_sd, (NETWORK_COUNT, width, 1))
        x, y = (erf(layer.build_inputs(points) @ hidden_weights) @ output_weights)[..., 0].T
        axes.scatter(x, y, 3, BLUE, alpha=0.5, linewidths=0, rasterized=True)
        for radius in (1, 2):
            axes.plot(*radius * ellipse, color=BLACK, linewidth=0.8)
        axes.set(title=f"width {width}", xlim=(-limit, limit), ylim=(-limit, limit))
    figure.supxlabel("at x = −1", size=10.5)
    figure.supylabel("at x = 1", size=10.5)
    return figure
