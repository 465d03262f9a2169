"""Figures of a mixture's posterior, none of which depends on the components' labels."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.mixture.density import compute_column_density
from bayeszoo.inference.families.mixture.problem import MAX_COUNTED_ROWS
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.analysis.clusters import (
    clusters,
    compute_co_clustering,
    estimate_cluster_count_probabilities,
    get_summary_draw_count,
)
from bayeszoo.models.unions import GaussianMixture
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    PALETTE,
    SKY_BLUE,
    add_legend,
    apply_style,
    create_axes,
    truncate_label,
)

MAX_SCATTER_ROWS = 2000
"""Larger data sets are subsampled, to keep the scatter plot legible."""
MAX_CO_CLUSTERING_ROWS = 60
"""Rows of the co-clustering matrix, so that its cells stay visible."""
MAX_RUG_ROWS = 100
"""With more rows, the data are drawn as a histogram in place of a rug plot."""
MARKERS = "os^Dv"


@apply_style
def plot_density(posterior: Posterior[GaussianMixture], column: int = 0) -> Figure:
    """Plot the marginal density of the continuous feature `column`, with a 95% band."""
    model = posterior.model
    data = model.data
    continuous_columns = model.mixture.columns.continuous
    if column not in continuous_columns:
        raise InputError(
            f"column must be one of the continuous columns {continuous_columns}, not {column!r}"
        )
    figure, axes = create_axes(xlabel=truncate_label(model.features[column]), ylabel="density")
    scaled_values = data.points[:, column]
    margin = 0.2 * np.ptp(scaled_values) or 1
    scaled_grid = np.union1d(
        np.linspace(scaled_values.min() - margin, scaled_values.max() + margin, 300),
        np.quantile(scaled_values, np.linspace(0, 1, 200)),  # these resolve narrow clusters
    )
    encoded_column = model.mixture.column_order.index(column)
    draws = posterior.thin_draws(2000)
    densities = compute_column_density(draws, encoded_column, scaled_grid) / data.scale[column]
    grid = data.centre[column] + data.scale[column] * scaled_grid
    values = data.raw[:, column]
    if model.n > MAX_RUG_ROWS:
        bins = np.linspace(grid[0], grid[-1], min(int(2 * model.n**0.5), 100))
        histogram = np.histogram(values, bins, density=True)
        axes.stairs(*histogram, fill=True, color="#D5D8DC", label="data")
    else:
        axes.plot(values, np.zeros(model.n), "|", color=BLACK, markersize=14, label="data")
    low, high = np.quantile(densities, [0.025, 0.975], axis=0)
    axes.fill_between(grid, low, high, color=SKY_BLUE, alpha=0.4, linewidth=0, label="95% band")
    if posterior.checks or data.dimension > 1:
        axes.plot(grid, densities.mean(axis=0), color=BLUE, linewidth=2, label="mean of the draws")
    if data.dimension == 1 and (exact := model.find_exact()):
        axes.plot(grid, exact.predict(grid), "--", color=BLACK, linewidth=1.2, label="exact")
    add_legend(axes)
    return figure


@apply_style
def plot_clusters(posterior: Posterior[GaussianMixture]) -> Figure:
    """Plot the rows by cluster in the first two features, preferring continuous features."""
    model = posterior.model
    columns = model.mixture.column_order[:2]
    xlabel, ylabel = (truncate_label(model.features[column]) for column in columns)
    labels = clusters(posterior)["cluster"].to_numpy()
    figure, axes = create_axes(4, xlabel=xlabel, ylabel=ylabel)
    rows = subsample_rows(model.n, MAX_SCATTER_ROWS)
    for label in np.unique(labels[rows]):
        members = rows[labels[rows] == label]
        axes.plot(
            *model.data.raw[members][:, columns].T,
            MARKERS[(label - 1) % len(MARKERS)],
            color=PALETTE[(label - 1) % len(PALETTE)],
            markersize=6 if model.n <= 200 else 2,
            label=str(label) if label <= len(PALETTE) else "_nolegend_",
        )
    add_legend(axes, len(PALETTE))
    return figure


@apply_style
def plot_cluster_count(posterior: Posterior[GaussianMixture]) -> Figure:
    """Plot the posterior of the number of clusters, from MCMC draws and exactly, as available."""
    model = posterior.model
    xlabel = "clusters with at least 1% of the rows" if model.n > MAX_COUNTED_ROWS else "clusters"
    figure, axes = create_axes(xlabel=xlabel, ylabel="probability")
    if posterior.checks:
        draws = posterior.thin_draws(get_summary_draw_count(model))
        probabilities = estimate_cluster_count_probabilities(model, draws)
        counts = np.flatnonzero(probabilities)
        axes.bar(counts, probabilities[counts], color=SKY_BLUE, label=posterior.source)
    if exact := model.find_exact():
        counts = np.flatnonzero(exact.cluster_count > 1e-4)
        axes.plot(counts, exact.cluster_count[counts], "o", color=BLACK, label="exact")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    add_legend(axes)
    return figure


@apply_style
def plot_co_clustering(
    posterior: Posterior[GaussianMixture], row_numbers: np.ndarray | None = None
) -> Figure:
    """Plot the co-clustering matrix, with rows sorted by cluster and then by the first feature.

    An exact matrix is used if there is one, and is labelled by `row_numbers` or else by index.
    """
    model = posterior.model
    labels = clusters(posterior)["cluster"].to_numpy()
    rows = subsample_rows(model.n, MAX_CO_CLUSTERING_ROWS)
    rows = rows[np.lexsort([model.data.raw[rows, 0], labels[rows]])]
    if exact := model.find_exact():
        probabilities = exact.co_clustering[np.ix_(rows, rows)]
        xlabel = "index" if row_numbers is None else "row in the file"
        tick_labels = [str(row if row_numbers is None else row_numbers[row]) for row in rows]
    else:
        probabilities = compute_co_clustering(model, posterior.thin_draws(), rows)
        xlabel = "rows, in order of cluster"
        tick_labels = []
    figure, axes = create_axes(3.9, xlabel=xlabel)
    image = axes.imshow(probabilities, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(tick_labels)), tick_labels, size=8)
    figure.colorbar(image, label="exact probability" if exact else "probability", aspect=30)
    return figure
