"""The report block that all regressions share."""

from markupsafe import Markup

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.models.unions import Regression
from bayeszoo.reports.figures.plane import MAX_PLOTTED_POINTS
from bayeszoo.reports.figures.regression import plot_fitted_curve, plot_observed_against_fitted
from bayeszoo.reports.markup import render_figure


def render_regression_fit(posterior: Posterior[Regression]) -> Markup:
    """The fitted curve for one feature, and otherwise the observed against the fitted values."""
    model = posterior.model
    row_count = len(subsample_rows(model.n, MAX_PLOTTED_POINTS))
    note = f" A random {row_count:,} rows are shown." if row_count < model.n else ""
    if model.data.dimension == 1:
        caption = f"The fitted function, with bands of two sds.{note}"
        return render_figure(plot_fitted_curve(posterior), caption)
    caption = f"Each row against its fitted value.{note}"
    return render_figure(plot_observed_against_fitted(posterior), caption)
