"""The figure of the posterior of a Gaussian process's hyperparameters."""

import numpy as np
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.models.gp_regression import GPRegression
from bayeszoo.reports.style import BLACK, SKY_BLUE, add_legend, apply_style, create_axes

CONTOUR_MASSES = (0.99, 0.9, 0.5)


@apply_style
def plot_hyperparameters(posterior: Posterior[GPRegression]) -> Figure:
    """Plot draws of the first and last learned hyperparameters, with any exact contours."""
    scales = posterior.model.prior.scales
    x_name, *marginalized_names, y_name = scales.learned
    figure, axes = create_axes(xlabel=f"log {x_name}", ylabel=f"log {y_name}")
    draws = posterior.thin_draws()
    x, y = np.log([draws[x_name], draws[y_name]])
    axes.scatter(x, y, 7, SKY_BLUE, linewidths=0, label=posterior.source)
    if exact := posterior.model.find_exact():
        masses = exact.grid.masses.sum(axis=1) if marginalized_names else exact.grid.masses
        sorted_masses = np.sort(masses, axis=None)[::-1]
        levels = sorted_masses[np.searchsorted(sorted_masses.cumsum(), CONTOUR_MASSES)]
        grid = scales.transform_coordinates(exact.grid.axes)
        axes.plot([], [], color=BLACK, linewidth=1, label="exact")  # for the legend
        axes.margins(0.15)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # the wider grid must not rescale them
        add_legend(axes)
        axes.contour(
            np.log(grid[x_name]),
            np.log(grid[y_name]),
            masses.T,
            np.unique(levels),
            colors=BLACK,
            linewidths=1,
        )
    return figure
