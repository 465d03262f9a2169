"""Summaries of a mixture's posterior that are invariant to relabelling its components."""

from typing import Any, NamedTuple, TypeIs
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayeszoo.inference.core.draws import Draws
from bayeszoo.inference.core.model import Posterior
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.families.mixture.components import compute_statistics
from bayeszoo.inference.families.mixture.density import (
    compute_log_density,
    iterate_responsibilities,
    reduce_responsibilities,
    sample_categorical,
)
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.arguments import create_rng
from bayeszoo.models.likelihoods.mixture import MixtureLikelihood
from bayeszoo.models.unions import GaussianMixture

MAX_PAIRED_ROWS = 200
"""Binder's loss is evaluated on this many rows, since its cost is quadratic in them."""
MAX_CLUSTERING_DRAWS = 1000

# A summary that evaluates every row uses as many draws, within this range, as the budget allows.
MIN_SUMMARY_DRAWS = 200
MAX_SUMMARY_DRAWS = 4000
MAX_SUMMARY_EVALUATIONS = 10**8  # draws × rows × components


class _Clustering(NamedTuple):
    """A point estimate of the partition, and its relation to the components of each draw.

    Attributes:
        cluster_weights: Shape (draws, components, clusters). The fraction of a component that
            belongs to each cluster. Cluster 0 has no rows, and takes the remainder.
        expected_counts: The same shape. The expected number of a cluster's rows in a component.
        table: The result of `clusters` for the rows of the data.
    """

    draws: Draws
    cluster_weights: np.ndarray
    expected_counts: np.ndarray
    table: pd.DataFrame


_clustering_cache: WeakKeyDictionary[Posterior, _Clustering] = WeakKeyDictionary()


def clusters(posterior: Posterior[GaussianMixture], X: Any = None) -> pd.DataFrame:
    """Assign each row of a mixture's data, or each new row, to a cluster.

    Each draw proposes its likeliest assignments, and the proposal with the fewest expected wrong
    pairs (Binder's loss) names the clusters. A row then takes its likeliest one over all draws.

    Args:
        posterior: A fit, or the exact posterior, of a FiniteMixture or an InfiniteMixture.
        X: New rows. By default, those of the data.

    Returns:
        A data frame. `cluster` is numbered from the largest, and is 0 for a new row that fits
        none. `p_together` is the probability of sharing a component with a random other row of
        the cluster, and is missing if there is none.

    >>> model = bz.InfiniteMixture([1.0, 1.1, 0.9, 1.2, 5.0, 5.1, 4.9])
    >>> bz.clusters(model.exact(), [5.05, 1.05, 40]).cluster.tolist()
    [2, 1, 0]
    """
    if not is_mixture(getattr(posterior, "model", None)):
        raise InputError("clusters needs the fit, or the exact posterior, of a mixture")
    if posterior not in _clustering_cache:
        _clustering_cache[posterior] = _estimate_clustering(posterior)
    clustering = _clustering_cache[posterior]
    if X is None:
        return clustering.table.copy()
    mixture = posterior.model.mixture
    statistics = compute_statistics(mixture.encode_rows(X), mixture.rounding)
    scores = _average_over_components(clustering.draws, statistics, clustering.cluster_weights)
    labels = scores.argmax(axis=1)
    counts = _average_over_components(clustering.draws, statistics, clustering.expected_counts)
    co_clustered_counts = counts[np.arange(len(statistics)), labels]
    cluster_sizes = np.bincount(clustering.table["cluster"])
    return _build_table(labels, co_clustered_counts, cluster_sizes[labels])


def is_mixture(model: Any) -> TypeIs[GaussianMixture]:
    """Test whether `clusters` accepts a posterior of `model`."""
    return isinstance(getattr(model, "likelihood", None), MixtureLikelihood)


def get_summary_draw_count(model: GaussianMixture) -> int:
    """Return the number of draws for a summary that evaluates every row and component."""
    draw_count = MAX_SUMMARY_EVALUATIONS // (model.n * model.prior.weights.component_count)
    return int(np.clip(draw_count, MIN_SUMMARY_DRAWS, MAX_SUMMARY_DRAWS))


def estimate_cluster_count_probabilities(model: GaussianMixture, draws: Draws) -> np.ndarray:
    """Estimate the probability that 0, 1, ... clusters each contain at least 1% of the rows."""
    rng = create_rng(0)

    def sample_cluster_counts(responsibilities: np.ndarray) -> np.ndarray:
        assignments = sample_categorical(responsibilities, rng.random(responsibilities.shape[:2]))
        return np.array([(100 * np.bincount(labels) >= model.n).sum() for labels in assignments])

    counts = reduce_responsibilities(sample_cluster_counts, draws, model.mixture.statistics)
    return np.bincount(counts) / len(counts)


def compute_co_clustering(model: GaussianMixture, draws: Draws, rows: np.ndarray) -> np.ndarray:
    """Compute the matrix of probabilities that two of `rows` belong to the same component."""
    batches = iterate_responsibilities(draws, model.mixture.statistics[rows])
    total = sum(np.tensordot(batch, batch, ((0, 2), (0, 2))) for batch in batches)
    return np.where(np.eye(len(rows)), 1, total / len(draws["weights"]))


def _estimate_clustering(posterior: Posterior[GaussianMixture]) -> _Clustering:
    """Refine the partition of least Binder loss by assigning each row over all the draws."""
    model = posterior.model
    statistics = model.mixture.statistics
    draws = posterior.thin_draws(min(get_summary_draw_count(model), MAX_CLUSTERING_DRAWS))
    initial_counts = _compute_expected_counts(
        draws, statistics, _minimize_binder_loss(model, draws)
    )
    weights = initial_counts / np.maximum(initial_counts.sum(axis=-1, keepdims=True), 1)
    labels = _average_over_components(draws, statistics, weights).argmax(axis=1)

    # Number the nonempty clusters from 1, in order of decreasing size.
    sizes = np.bincount(labels)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    labels = 1 + (labels[:, None] == order).argmax(axis=1)
    unassigned_weight = 1 - weights.sum(axis=-1, keepdims=True)
    weights = np.concatenate([unassigned_weight, weights[..., order]], axis=-1)

    expected_counts = _compute_expected_counts(draws, statistics, labels)
    counts = _average_over_components(draws, statistics, expected_counts)
    batches = iterate_responsibilities(draws, statistics)
    self_overlap = sum(np.einsum("drk,drk->r", batch, batch) for batch in batches)
    co_clustered_counts = counts[np.arange(model.n), labels] - self_overlap / len(expected_counts)
    table = _build_table(labels, co_clustered_counts, np.bincount(labels)[labels] - 1)
    return _Clustering(draws, weights, expected_counts, table)


def _minimize_binder_loss(model: GaussianMixture, draws: Draws) -> np.ndarray:
    """Return the labels of the draw whose most probable assignments have least Binder loss."""
    statistics = model.mixture.statistics
    paired_rows = subsample_rows(model.n, MAX_PAIRED_ROWS)
    pair_costs = 1 - 2 * compute_co_clustering(model, draws, paired_rows)
    partitions = _assign_components(draws, statistics[paired_rows])
    losses = np.array([pair_costs[labels[:, None] == labels].sum() for labels in partitions])
    # Tied draws may differ on the rows outside the subsample, so the likelihood breaks the tie.
    tied_draws = {name: values[losses == losses.min()] for name, values in draws.items()}
    best_index = compute_log_density(tied_draws, statistics[paired_rows]).sum(axis=1).argmax()
    best_draw = {name: values[best_index] for name, values in tied_draws.items()}
    return np.unique_inverse(_assign_components(best_draw, statistics)).inverse_indices


def _assign_components(draws: Draws, statistics: np.ndarray) -> np.ndarray:
    """Return the most probable component of each row of `statistics`, under each draw."""
    return reduce_responsibilities(lambda batch: batch.argmax(axis=-1), draws, statistics)


def _compute_expected_counts(
    draws: Draws, statistics: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Sum the responsibilities by cluster label, giving shape (draws, components, clusters)."""
    one_hot_labels = np.eye(labels.max() + 1)[labels]
    return reduce_responsibilities(lambda batch: batch.mT @ one_hot_labels, draws, statistics)


def _average_over_components(
    draws: Draws, statistics: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Average `values` of shape (draws, components, clusters) by each row's responsibilities.

    The result has shape (rows, clusters).
    """
    total = np.zeros((len(statistics), values.shape[-1]))
    draw_count = 0
    for batch in iterate_responsibilities(draws, statistics):
        total += np.sum(batch @ values[draw_count : draw_count + len(batch)], axis=0)
        draw_count += len(batch)
    return total / draw_count


def _build_table(
    labels: np.ndarray, co_clustered_counts: np.ndarray, peer_counts: np.ndarray
) -> pd.DataFrame:
    """Tabulate each row's label, and the fraction of its cluster's other rows in its component."""
    probabilities = co_clustered_counts / np.where(peer_counts > 0, peer_counts, np.nan)
    return pd.DataFrame({"cluster": labels, "p_together": probabilities.clip(0, 1)})
