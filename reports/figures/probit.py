"""The figure of a probit classifier's latent function."""

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import ProbitClassifier
from bayeszoo.reports.style import BLUE, GREY, ORANGE, add_legend, apply_style, create_axes


@apply_style
def plot_latent_intervals(posterior: Posterior[ProbitClassifier], max_rows: int = 100) -> Figure:
    """Plot the sorted medians and 95% intervals of the latent function at `max_rows` rows."""
    model = posterior.model
    rows = subsample_rows(model.n, max_rows)
    latent_values = model.prior.compute_latent(posterior.thin_draws(), rows)
    low, median, high = np.quantile(latent_values, [0.025, 0.5, 0.975], axis=0)
    ranks = median.argsort().argsort()
    xlabel = "rows" if len(rows) == model.n else f"a random {len(rows)} rows"
    figure, axes = create_axes(xlabel=xlabel, ylabel="f", xticks=[])
    axes.axhline(0, color=GREY, linewidth=1)
    for name, label, colour, marker in zip(
        model.data.class_names, (1, 0), (BLUE, ORANGE), "os", strict=True
    ):
        mask = model.observed(rows) == label
        axes.vlines(ranks[mask], low[mask], high[mask], color=colour, alpha=0.5)
        axes.plot(ranks[mask], median[mask], marker, color=colour, ms=4, label=f"label {name}")
    add_legend(axes)
    return figure
