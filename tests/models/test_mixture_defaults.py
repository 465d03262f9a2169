"""With its default prior, a mixture recovers the true clusters of typical data sets."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import bayeszoo as bz


def simulate_correlated_gaussian(rng):
    return rng.multivariate_normal([0, 0], [[1, -0.95], [-0.95, 1]], 300), np.zeros(300)


def simulate_extreme_outlier(rng):
    true_labels = np.repeat([0, 1], 50)
    return np.append(rng.normal(9 * true_labels), -5000), np.append(true_labels, 2)


def simulate_narrow_clusters(rng):
    true_labels = np.repeat(range(10), 15)
    return rng.normal(true_labels, 0.03), true_labels


def simulate_uninformative_binary_column(rng):
    true_labels = np.repeat([0, 1], 80)
    return np.c_[rng.integers(2, size=160), rng.normal(8 * true_labels)], true_labels


def compute_agreement(X, true_labels, **options):
    """The adjusted Rand index against `true_labels`, or for one group the fraction in cluster 1."""
    fit = bz.fit(bz.InfiniteMixture(X, **options), 100, 1, tune=50)
    labels = bz.clusters(fit)["cluster"]
    return adjusted_rand_score(true_labels, labels) if true_labels.any() else np.mean(labels == 1)


@pytest.mark.parametrize(
    "simulate_data",
    [
        simulate_correlated_gaussian,
        simulate_extreme_outlier,
        simulate_narrow_clusters,
        simulate_uninformative_binary_column,
    ],
)
def test_learned_prior_recovers_clusters_where_fixed_prior_fails(simulate_data):
    X, true_labels = simulate_data(np.random.default_rng(0))
    assert compute_agreement(X, true_labels) > 0.95
    assert compute_agreement(X, true_labels, spread=0.3) < 0.7


def test_clusters_assigns_held_out_iris_rows_to_their_species():
    X, species = load_iris(return_X_y=True)
    fit = bz.fit(bz.FiniteMixture(X[::2], 3), 200, 1)
    training_clusters = bz.clusters(fit)
    test_clusters = bz.clusters(fit, X[1::2])
    labels = np.r_[training_clusters["cluster"], test_clusters["cluster"]]
    assert adjusted_rand_score(np.r_[species[::2], species[1::2]], labels) > 0.85
    assert bz.clusters(fit, X[::2])["cluster"].equals(training_clusters["cluster"])
    assert bz.clusters(fit, X[:0]).empty
