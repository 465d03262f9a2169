"""Diagnostic plots and tables, computed and drawn by ArviZ."""

import math
from collections.abc import Sequence
from typing import Any

import arviz_plots as azp
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
from arviz_base import from_dict
from arviz_base.labels import MapLabeller
from matplotlib.figure import Figure

from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.inference.utils.display import TextTable
from bayeszoo.inference.workflow.calibration import Calibration
from bayeszoo.inference.workflow.fit import Fit
from bayeszoo.reports.style import (
    BLACK,
    FIGURE_WIDTH,
    PALETTE,
    apply_style,
    format_symbol,
    truncate_label,
)

MAX_TRACE_DRAWS = 1000
"""Draws of each chain in a trace plot, which keeps the SVG small."""
REPLICATE_COUNT = 500
HISTOGRAM_BIN_COUNT = 30
RANK_ESS_FRACTION = 0.5
"""A rank plot keeps this many draws per effective draw, so that they are nearly independent."""
MIN_RANK_DRAWS = 50
"""Draws of each chain that a rank plot keeps, however low the ESS."""
ECDF_DIFFERENCE_LABEL = "cdf − uniform"
SUMMARY_FORMATS = {"ess": ".0f", "r": ".3f", "mcse": ".2g"}
"""Format specifications, by the first word of a column's name in ArviZ's summary."""


def build_summary_table(fit: Fit, names: Sequence[str]) -> TextTable:
    """ArviZ's summary statistics and diagnostics of the scalars `names`."""
    frame = arviz_stats.summary(_build_datatree(fit, names, thinning=1), round_to="none")
    rows = [
        [format_symbol(name), *(_format_cell(column, value) for column, value in cells.items())]
        for name, (_, cells) in zip(names, frame.iterrows(), strict=True)
    ]
    return TextTable(["variable", *frame.columns], rows)


def _format_cell(column: str, value: float) -> str:
    """Format `value` with the precision that suits `column` of ArviZ's summary."""
    return format(value, SUMMARY_FORMATS.get(column.split("_")[0], ".4g"))


@apply_style
def trace(fit: Fit, names: Sequence[str]) -> Figure:
    """Plot each chain's trace of the scalars `names`, thinned to at most 1,000 draws."""
    _, draw_count = fit.shape
    tree = _build_datatree(fit, names, thinning=math.ceil(draw_count / MAX_TRACE_DRAWS))
    visuals: Any = {"trace": {"linewidth": 0.5, "alpha": 0.8}}
    plots = azp.plot_trace(
        tree, visuals=visuals, color=_get_chain_colours(fit), **_build_layout_options(names)
    )
    return _extract_figure(plots)


@apply_style
def ranks(fit: Fit, names: Sequence[str]) -> Figure:
    """Plot the ECDF of each chain's ranks minus the uniform cdf, for the scalars `names`.

    ArviZ's test assumes independent draws, so the chains are thinned according to their ESS.
    """
    chain_count, draw_count = fit.shape
    ess_per_chain = [
        min(row.ess_bulk, row.ess_tail) / chain_count
        for row in fit.check.diagnostics
        if row.name in names
    ]
    thinned_count = np.nanmin([draw_count, *ess_per_chain]) * RANK_ESS_FRACTION
    thinning = int(np.ceil(draw_count / max(thinned_count, MIN_RANK_DRAWS)))
    tree = _build_datatree(fit, names, thinning)
    visuals: Any = {"remove_axis": False, "xlabel": {"text": "rank among all draws, as a share"}}
    plots = azp.plot_rank(
        tree, visuals=visuals, color=_get_chain_colours(fit), **_build_layout_options(names)
    )
    return _extract_figure(plots, ECDF_DIFFERENCE_LABEL)


@apply_style
def predictive_check(posterior: Posterior, group: str = "posterior", seed: int = 0) -> Figure:
    """Plot the means of simulated data sets and the observed mean.

    `group` is "prior" or "posterior", the distribution from which the parameters are drawn.
    """
    model = posterior.model
    rng = create_rng(seed)
    rows = subsample_rows(model.n)
    if group == "prior":
        draws = model.sample_prior(REPLICATE_COUNT, rng)
    else:
        draws = posterior.thin_draws(REPLICATE_COUNT)
    simulated = model.simulate_observations(draws, rows, rng)[None].astype(float)
    observed = model.observed(rows).astype(float)
    plots = azp.plot_ppc_tstat(
        from_dict({f"{group}_predictive": {"y": simulated}, "observed_data": {"y": observed}}),
        group=f"{group}_predictive",
        t_stat="mean",
        kind="hist",
        backend="matplotlib",
        stats={"dist": {"bins": _select_bins(simulated, len(rows))}},
        visuals={"title": False, "observed_tstat": False},
        figure_kwargs={"figsize": (FIGURE_WIDTH, 2.5)},
    )
    figure = _extract_figure(plots)
    axes = figure.axes[0]
    axes.axvline(observed.mean(), color=BLACK, label="observed")
    axes.set(xlabel=f"mean of y, simulated from the {group}")
    axes.legend(handles=axes.lines[-1:], loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2)
    return figure


def _select_bins(simulated: np.ndarray, row_count: int) -> np.ndarray | int:
    """The bin edges, or the bin count, for the means of `simulated` over its last axis.

    Means of integers are multiples of 1 / `row_count`, and bins must align with these or alias.
    """
    if not np.array_equal(simulated, simulated.round()):
        return HISTOGRAM_BIN_COUNT
    means = simulated.mean(axis=-1)
    width = np.ceil(np.ptp(means) * row_count / HISTOGRAM_BIN_COUNT + 1e-9) / row_count
    return np.arange(means.min() - 0.5 / row_count - width, means.max() + 2 * width, width)


@apply_style
def calibration_ranks(result: Calibration, max_count: int = 4) -> Figure:
    """Plot the simulation-based calibration ranks of the `max_count` least uniform quantities."""
    names = result.worst_first[:max_count]
    variables = {f"v{index}": result.ranks[name][None] for index, name in enumerate(names)}
    plots = azp.plot_ecdf_pit(from_dict({"prior_sbc": variables}), **_build_layout_options(names))
    return _extract_figure(plots, ECDF_DIFFERENCE_LABEL)


@apply_style
def plot_loo_pit(pit: np.ndarray) -> Figure:
    """Plot the ECDF of the leave-one-out PIT values `pit` minus the uniform cdf."""
    tree = from_dict({"prior_sbc": {"v0": pit[None]}})
    plots = azp.plot_ecdf_pit(tree, **_build_layout_options(["LOO-PIT"]))
    return _extract_figure(plots, ECDF_DIFFERENCE_LABEL)


def _build_datatree(fit: Fit, names: Sequence[str], thinning: int) -> Any:
    """The scalars `names` as variables v0, v1, ..., since a DataTree parses a slash as a path."""
    variables = {f"v{index}": fit.scalars[name][:, ::thinning] for index, name in enumerate(names)}
    return from_dict({"posterior": variables})


def _get_chain_colours(fit: Fit) -> list[str]:
    chain_count, _ = fit.shape
    return [PALETTE[chain % len(PALETTE)] for chain in range(chain_count)]


def _build_layout_options(names: Sequence[str]) -> dict[str, Any]:
    """ArviZ options for one column of panels, in which v0, v1, ... are labelled by `names`."""
    labels: dict[Any, Any] = {
        f"v{index}": truncate_label(format_symbol(name)) for index, name in enumerate(names)
    }
    return {
        "backend": "matplotlib",
        "labeller": MapLabeller(labels),
        "col_wrap": 1,
        "figure_kwargs": {"figsize": (FIGURE_WIDTH, 0.6 + 1.45 * len(names)), "sharex": True},
    }


def _extract_figure(plots: Any, ylabel: str = "") -> Figure:
    """The figure of the ArviZ plot collection `plots`, with one x label and `ylabel` throughout."""
    figure = plots.viz["figure"].item()
    for axes in figure.axes[:-1]:
        axes.set_xlabel("")
    for axes in figure.axes:
        axes.set_ylabel(ylabel)
    plt.close(figure)  # otherwise pyplot keeps a reference, and a notebook displays it twice
    return figure
