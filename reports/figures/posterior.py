"""Marginal and joint posteriors of any model, with the draws compared to the exact posterior."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.workflow.fit import Fit
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    SKY_BLUE,
    add_legend,
    apply_style,
    create_axes,
    format_symbol,
    truncate_label,
    use_style,
)

BIN_COUNT = 40


def marginals(posterior: Posterior, names: Sequence[str] | None = None) -> dict[str, Figure]:
    """Plot a histogram of each scalar in `names`, with the exact probabilities of the same bins.

    By default every scalar is plotted. Returns the figures by name.
    """
    exact = posterior.model.find_exact()
    scalars = posterior.model.compute_scalars(posterior.thin_draws(20_000))
    bin_edges = {}
    for name in names or scalars:
        values = scalars[name]
        if exact is not None:  # the range must include any mode that the draws missed
            values = np.append(values, exact.scalars[name])
        bin_edges[name] = _compute_bin_edges(values)
    exact_cdfs = {} if exact is None else exact.cdf(bin_edges)
    figures = {}
    with use_style():
        for name, edges in bin_edges.items():
            xlabel = truncate_label(format_symbol(name))
            figures[name], axes = create_axes(2.7, xlabel=xlabel, ylabel="density")
            if posterior is not exact:
                counts, _ = np.histogram(scalars[name], edges)
                densities = counts / len(scalars[name]) / np.diff(edges)
                axes.stairs(densities, edges, fill=True, color=SKY_BLUE, label=posterior.source)
            if name in exact_cdfs:
                densities = np.diff(exact_cdfs[name]) / np.diff(edges)
                axes.stairs(densities, edges, color=BLACK, linewidth=1.4, label="exact")
            axes.locator_params(axis="x", nbins=5)
            add_legend(axes)
    return figures


def _compute_bin_edges(values: np.ndarray) -> np.ndarray:
    """Equally spaced edges that cover the central 99.8% of `values`, even if they are constant."""
    low, high = np.quantile(values, [0.001, 0.999])
    is_constant = np.isclose(low, high, rtol=1e-12, atol=0)
    margin = 0.01 if is_constant else (high - low) / (2 * BIN_COUNT)
    return np.linspace(low - margin, high + margin, BIN_COUNT + 1)


@apply_style
def joint(fit: Fit) -> Figure:
    """Plot the draws of `fit` over exact draws, for the two most strongly correlated scalars."""
    exact = fit.model.compute_scalars(fit.model.exact().thin_draws())
    sampled = fit.model.compute_scalars(fit.thin_draws())
    names = [name for name, values in exact.items() if np.ptp(values)]
    correlations = np.abs(np.triu(np.corrcoef([exact[name] for name in names]), 1))
    x_name, y_name = (names[index] for index in divmod(int(correlations.argmax()), len(names)))
    figure, axes = create_axes(
        4.2,
        xlabel=truncate_label(format_symbol(x_name)),
        ylabel=truncate_label(format_symbol(y_name)),
    )
    scatter = partial(axes.scatter, rasterized=True)
    scatter(exact[x_name], exact[y_name], 10, GREY, marker="x", linewidths=0.6, label="exact")
    scatter(sampled[x_name], sampled[y_name], 6, BLUE, linewidths=0, label=fit.source)
    add_legend(axes)
    return figure
