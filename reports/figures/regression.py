"""Figures of the fit of any regression."""

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import Regression
from bayeszoo.reports.figures.plane import MAX_PLOTTED_POINTS
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    add_legend,
    apply_style,
    create_axes,
    truncate_label,
)

MAX_DRAWS = 500
"""Draws over which the fitted function is averaged, which bounds the time."""


@apply_style
def plot_fitted_curve(posterior: Posterior[Regression]) -> Figure:
    """Plot the posterior mean for one feature, ± two sds of the function and of a new row."""
    model = posterior.model
    data = model.data
    draws = posterior.thin_draws(MAX_DRAWS)
    figure, axes = create_axes(
        xlabel=truncate_label(data.features[0]), ylabel=truncate_label(data.response, 30)
    )
    margin = 0.08 * np.ptp(data.raw) or 1.0
    grid = np.linspace(data.raw.min() - margin, data.raw.max() + margin, 300)
    mean, variance = model.likelihood.predict_latent(draws, data.scale_features(grid))
    noise_variance = np.mean(model.prior.get_noise_sd(draws) ** 2)
    for label, band_variance, alpha in (
        ("a new row", variance + noise_variance, 0.15),
        ("the function", variance, 0.35),
    ):
        low, high = data.unscale_response(mean + np.array([[-2], [2]]) * np.sqrt(band_variance))
        axes.fill_between(grid, low, high, color=BLUE, alpha=alpha, linewidth=0, label=label)
    axes.plot(grid, data.unscale_response(mean), color=BLUE, linewidth=2)
    rows = subsample_rows(model.n, MAX_PLOTTED_POINTS)
    axes.scatter(data.raw[rows, 0], data.y[rows], 14 if model.n <= 150 else 3, BLACK, zorder=3)
    add_legend(axes)
    return figure


@apply_style
def plot_observed_against_fitted(posterior: Posterior[Regression]) -> Figure:
    """Plot the observed responses against their posterior means, for any number of features."""
    model = posterior.model
    rows = subsample_rows(model.n, MAX_PLOTTED_POINTS)
    response = truncate_label(model.data.response, 26)
    figure, axes = create_axes(xlabel=f"fitted {response}", ylabel=f"observed {response}")
    latent_values = model.prior.compute_latent(posterior.thin_draws(MAX_DRAWS), rows)
    fitted = model.data.unscale_response(latent_values.mean(axis=0))
    limits = [fitted.min(), fitted.max()]
    axes.plot(limits, limits, color=GREY, linewidth=1)
    axes.scatter(fitted, model.observed(rows), 14, BLUE, alpha=0.7, linewidths=0)
    return figure
