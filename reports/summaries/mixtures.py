"""The summaries of the mixtures."""

from typing import TYPE_CHECKING

import numpy as np

from bayeszoo.inference.core.model import Posterior, Summary
from bayeszoo.inference.families.mixture.problem import MAX_COUNTED_ROWS
from bayeszoo.models.analysis.clusters import (
    estimate_cluster_count_probabilities,
    get_summary_draw_count,
)
from bayeszoo.models.unions import GaussianMixture

if TYPE_CHECKING:
    from bayeszoo.models.infinite_mixture import InfiniteMixture


def summarize_mixture(posterior: Posterior[GaussianMixture]) -> Summary:
    """Report the posterior mode and mean of the number of clusters."""
    model = posterior.model
    if exact := model.find_exact():
        probabilities = exact.cluster_count
        source = ""
    else:
        draws = posterior.thin_draws(get_summary_draw_count(model))
        probabilities = estimate_cluster_count_probabilities(model, draws)
        source = f" in {len(draws['weights']):,} draws"
    mode = int(probabilities.argmax())
    mean = float(probabilities @ np.arange(len(probabilities)))
    size_condition = " with at least 1% of the rows" if model.n > MAX_COUNTED_ROWS else ""
    sentence = (
        f"The likeliest number of clusters{size_condition} is {mode}, with probability "
        f"{probabilities[mode]:.2f}{source}, and the mean is {mean:.2f}."
    )
    metrics = {
        "clusters": mode,
        "clusters_mean": mean,
        "cluster_count": probabilities.tolist(),
        "features": model.features,
    }
    return Summary(sentence, metrics)


def summarize_infinite_mixture(posterior: Posterior[InfiniteMixture]) -> Summary:
    """Add the bound on the truncation error to `summarize_mixture`."""
    model = posterior.model
    sentence, metrics = summarize_mixture(posterior)
    is_exact = model.find_exact() is not None
    sentence += (
        f" The {'posterior' if is_exact else 'prior'} probability that a row reaches the "
        f"truncation is at most {model.truncation_bound:.2g}."
    )
    if not is_exact:
        last_weight = float(posterior.draws["weights"][..., -1].mean())
        sentence += f" In the draws, the mean weight from there on is {last_weight:.2g}."
        metrics["last_weight"] = last_weight
    return Summary(sentence, metrics | {"truncation_bound": model.truncation_bound})
