"""Figures of the Beta-Bernoulli model."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import polygamma

from bayeszoo.inference.numerics.beta import TruncatedBeta
from bayeszoo.inference.utils.display import format_count
from bayeszoo.models.coin import Coin
from bayeszoo.reports.style import (
    BLACK,
    BLUE,
    GREY,
    LINE_STYLES,
    ORANGE,
    add_legend,
    apply_style,
    create_axes,
    get_line_style,
    truncate_label,
)

BIAS_LABEL = "μ, the chance of heads"
UNIT_GRID = np.linspace(0.001, 0.999, 300)
MAX_FULL_RANGE_TOSSES = 200
"""With more tosses the posterior is too narrow to see on (0, 1), so the plot zooms in."""


@apply_style
def update(coin: Coin) -> Figure:
    """Plot the prior, the posterior and the likelihood of `coin`, each normalized to unit area."""
    xlabel = truncate_label(f"μ, the chance of {coin.positive}")
    figure, axes = create_axes(xlabel=xlabel, ylabel="density")
    distributions = {
        "posterior": coin.exact().posterior,
        "likelihood": TruncatedBeta(1.0 + coin.heads, 1.0 + coin.n - coin.heads),
        "prior": coin.prior,
    }
    intervals = {
        name: distribution.ppf([1e-5, 1 - 1e-5]) for name, distribution in distributions.items()
    }
    limits = np.array([0, 1])
    if coin.n > MAX_FULL_RANGE_TOSSES:
        limits = np.array([intervals["posterior"], intervals["likelihood"]])
    ranges = [np.array([limits.min(), limits.max()]), *intervals.values()]
    grid = np.concatenate([np.linspace(low, high, 150) for low, high in ranges])
    grid = np.unique(grid[(grid > limits.min()) & (grid < limits.max())])
    max_density = 0.0
    for (name, distribution), colour, line_style, line_width in zip(
        distributions.items(), (BLUE, ORANGE, GREY), LINE_STYLES, (3.0, 1.8, 1.8), strict=False
    ):
        densities = distribution.pdf(grid)
        axes.plot(grid, densities, line_style, color=colour, linewidth=line_width, label=name)
        # The y limit uses the deciles, since a Beta density can be unbounded at 0 and 1.
        deciles = np.clip(distribution.ppf(np.linspace(0.1, 0.9, 9)), grid[0], grid[-1])
        max_density = max(max_density, distribution.pdf(deciles).max())
    axes.set(ylim=(0, 1.15 * max_density))
    axes.locator_params(axis="x", nbins=5)
    add_legend(axes, 3)
    return figure


@apply_style
def heads_ahead(coin: Coin, tosses: int = 10) -> Figure:
    """Plot the predictive distribution of the number of heads in the next `tosses` tosses."""
    xlabel = truncate_label(f"{coin.positive} in the next {format_count(tosses, 'toss', 'tosses')}")
    figure, axes = create_axes(xlabel=xlabel, ylabel="probability")
    axes.bar(np.arange(tosses + 1), coin.exact().predict_heads(tosses), color=BLUE)
    return figure


@apply_style
def beta_priors(priors: Sequence[tuple[float, float]]) -> Figure:
    """Plot the Beta density for each pair (alpha, beta) in `priors`."""
    figure, axes = create_axes(xlabel=BIAS_LABEL, ylabel="density", ylim=(0, 3.6))
    for index, (alpha, beta) in enumerate(priors):
        prior = TruncatedBeta(alpha, beta)
        axes.plot(UNIT_GRID, prior.pdf(UNIT_GRID), get_line_style(index), label=str(prior))
    add_legend(axes)
    return figure


@apply_style
def gain(coin: Coin) -> Figure:
    """Plot, after each toss of `coin`, the terms of prediction = prior + gain × error."""
    figure, axes = create_axes(xlabel="tosses seen", ylabel="chance of heads", ylim=(0, 1.02))
    toss_counts = np.arange(1, coin.n + 1)
    steps = [coin.take_first(count).exact().gain() for count in toss_counts.tolist()]
    frequencies = [step.prior + step.error for step in steps]
    predictions = [step.prediction for step in steps]
    prior_predictions = [step.prior for step in steps]
    axes.plot(toss_counts, frequencies, "--", color=ORANGE, label="frequency so far")
    axes.plot(toss_counts, predictions, color=BLUE, linewidth=2.5, label="prediction")
    axes.plot(toss_counts, prior_predictions, "-.", color=GREY, label="prior's prediction")
    axes.plot(toss_counts, [step.gain for step in steps], ":", color=BLACK, label="gain")
    add_legend(axes)
    return figure


def compute_posterior_densities(
    coins: Mapping[str, Coin], toss_count: int, grid: np.ndarray
) -> list[np.ndarray]:
    """The posterior density on `grid` of each of `coins`, given its first `toss_count` tosses."""
    return [coin.take_first(toss_count).exact().posterior.pdf(grid) for coin in coins.values()]


@apply_style
def posteriors_after(
    coins: Mapping[str, Coin],
    toss_count: int,
    true_bias: float | None = None,
    grid: np.ndarray = UNIT_GRID,
) -> Figure:
    """Plot the posterior of each of `coins` on `grid`, given its first `toss_count` tosses.

    If `true_bias` is given, it is marked together with the observed frequency of heads.
    """
    figure, axes = create_axes(xlabel=BIAS_LABEL, ylabel="density")
    densities = compute_posterior_densities(coins, toss_count, grid)
    for index, (name, density) in enumerate(zip(coins, densities, strict=True)):
        axes.plot(grid, density, get_line_style(index), linewidth=2.2, label=name)
    if true_bias is not None:
        axes.axvline(true_bias, color=BLACK, linestyle=":", label="true bias")
        frequency = next(iter(coins.values())).take_first(toss_count).heads / toss_count
        axes.axvline(frequency, color=GREY, linewidth=1, label=f"share of heads in {toss_count}")
    axes.set(ylim=(0, 1.05 * np.max(densities)))
    add_legend(axes)
    return figure


@apply_style
def plug_in_predictions(coin: Coin) -> Figure:
    """Plot the Bayes, MAP and maximum likelihood predictions after each toss of `coin`."""
    figure, axes = create_axes(
        xlabel="tosses seen", ylabel="chance of heads next", ylim=(-0.03, 1.03)
    )
    toss_counts = np.arange(1, coin.n + 1)
    models = [coin.take_first(count) for count in toss_counts.tolist()]
    modes = [[estimate.values["mu"] for estimate in model.find_modes({})] for model in models]
    map_estimates, ml_estimates = np.array(modes).T
    axes.plot(toss_counts, [model.exact().predict() for model in models], "o-", label="Bayes")
    axes.plot(toss_counts, map_estimates, "s--", label="MAP")
    axes.plot(toss_counts, ml_estimates, "^:", label="ML")
    axes.locator_params(axis="x", integer=True)
    add_legend(axes, 3)
    return figure


@apply_style
def widening_prior(coin: Coin) -> Figure:
    """Plot the evidence of `coin` under Beta(a, a) against that prior's sd of the log odds."""
    figure, axes = create_axes(
        xlabel="prior sd of the log-odds of heads", ylabel="evidence", xscale="log"
    )
    concentrations = np.geomspace(1e-3, 300, 80)
    priors = TruncatedBeta(concentrations, concentrations)
    log_evidences = priors.compute_log_marginal(coin.heads, coin.n - coin.heads)
    axes.plot(np.sqrt(2 * polygamma(1, concentrations)), np.exp(log_evidences), linewidth=2.2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_ylim(bottom=0)
    return figure
