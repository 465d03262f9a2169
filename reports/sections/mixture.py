"""The report sections for the finite and infinite Gaussian mixtures."""

import numpy as np
import pandas as pd

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.models.analysis.clusters import clusters
from bayeszoo.models.unions import GaussianMixture
from bayeszoo.reports.figures import mixture as figures
from bayeszoo.reports.markup import (
    render_figure,
    render_formula,
    render_paragraph,
    render_row,
    render_table,
)
from bayeszoo.reports.page import Section

MAX_LISTED_CLUSTERS = 20
"""Rows of the cluster table. `bz.clusters` returns all clusters."""
MAX_PLOTTED_FEATURES = 4
"""Features with a density plot, which keeps the page short."""


def build_mixture_sections(
    posterior: Posterior[GaussianMixture], row_numbers: np.ndarray | None
) -> list[Section]:
    """The fitted density, and the clusters."""
    return [_build_density_section(posterior), _build_cluster_section(posterior, row_numbers)]


def _build_density_section(posterior: Posterior[GaussianMixture]) -> Section:
    """The model's formula, a scatter plot of the clusters, and the marginal densities."""
    model = posterior.model
    columns = model.mixture.columns
    rendered = []
    if model.data.dimension > 1:
        caption = (
            f"Up to {figures.MAX_SCATTER_ROWS:,} rows in two of the features, marked by cluster."
        )
        rendered.append(render_figure(figures.plot_clusters(posterior), caption))
    for column in columns.continuous[:MAX_PLOTTED_FEATURES]:
        caption = (
            f"The predictive density of {model.features[column]}, with a 95% band for the "
            f"mixture's own density."
        )
        rendered.append(render_figure(figures.plot_density(posterior, column), caption))
    template = "Each row comes from one Gaussian component, chosen with probability $w_k$. "
    if model.covariance == "full":
        template += "A component is an ellipse of any slant, so a curved or skewed group of rows "
    else:
        template += "Within a component the features are independent, so a slanted or skewed group "
    template += "takes several components."
    formula = r"p(\mathrm{row}) = \sum_k w_k N(y \mid \mu_k, \Sigma_k)"
    if columns.binary:
        template += " Each two-valued feature $b_j$ is a coin, with a bias for each component."
        formula += r" \prod_j \mathrm{Bernoulli}(b_j \mid \theta_{kj})"
    blocks = [render_paragraph(template), render_formula(formula), render_row(*rendered)]
    return Section("The mixture", blocks)


def _build_cluster_section(
    posterior: Posterior[GaussianMixture], row_numbers: np.ndarray | None
) -> Section:
    """The posterior of the cluster count, the co-clustering matrix, and a point estimate."""
    assignments = clusters(posterior)
    blocks = [
        render_row(
            render_figure(
                figures.plot_cluster_count(posterior), "The posterior of the number of clusters."
            ),
            render_figure(
                figures.plot_co_clustering(posterior, row_numbers),
                f"The probability that two rows share a cluster, for up to "
                f"{figures.MAX_CO_CLUSTERING_ROWS} rows.",
            ),
        ),
        render_paragraph(
            "One partition stands for the posterior below: of those that the draws propose, it "
            "has the fewest expected wrong pairs. The table shows up to {max_count} of its "
            "clusters ({count:,} in all). P(together) is the probability that two of a cluster's "
            "rows share a component.",
            count=assignments["cluster"].max(),
            max_count=MAX_LISTED_CLUSTERS,
        ),
        render_table(_build_cluster_table(posterior.model, assignments)),
    ]
    return Section("The clusters", blocks)


def _build_cluster_table(model: GaussianMixture, assignments: pd.DataFrame) -> TextTable:
    """The size, co-clustering probability and feature means of each cluster in `assignments`."""
    rows = []
    for label, members in list(assignments.groupby("cluster"))[:MAX_LISTED_CLUSTERS]:
        probability = f"{members['p_together'].mean():.2f}" if len(members) > 1 else ""
        means = [f"{mean:.4g}" for mean in model.data.raw[members.index].mean(axis=0)]
        rows.append([str(label), f"{len(members):,}", probability, *means])
    mean_headers = [f"mean {feature}" for feature in model.data.features]
    return TextTable(["cluster", "rows", "P(together)", *mean_headers], rows)
