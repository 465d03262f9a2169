"""Each MCMC move, applied alone, leaves the exact posterior of the partition invariant."""

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.inference.families.mixture.exact.partitions import sample_partitions
from bayeszoo.inference.families.mixture.sampler import partition_chain
from bayeszoo.inference.families.mixture.sampler.hmc_update import HmcUpdate
from bayeszoo.inference.families.mixture.sampler.partition_chain import PartitionChain
from bayeszoo.inference.families.mixture.sampler.split_merge import (
    run_merge_then_split,
    run_split_merge,
)
from bayeszoo.models.examples import simulate_clusters

X = np.random.default_rng(0).normal(size=(8, 2))
RUN_COUNT = 1000
MODEL_BUILDERS = {
    "finite": lambda: bz.FiniteMixture(X, 4, 0.5, spread=1, shrinkage=1),
    # With correlations, ties and a binary column.
    "infinite": lambda: bz.InfiniteMixture(
        np.c_[np.round(2 * X @ [[1, 1], [0, 1]]), np.arange(8) % 2], 2, shrinkage=1
    ),
}


def apply_gibbs_sweep(chain, rng):
    chain.run_gibbs_sweep(rng)


def apply_split_merge(chain, rng):
    chain.cluster_count = run_split_merge(
        chain.table, chain.cluster_count, chain.labels, chain.points, chain.collapsed_prior, rng, 5
    )


def apply_merge_then_split(chain, rng):
    for _ in range(5):
        run_merge_then_split(
            chain.table, chain.cluster_count, chain.labels, chain.points, chain.collapsed_prior, rng
        )


def apply_hmc_update(chain, rng):
    chain.hmc_update.update_labels(chain.statistics, chain.labels, 1, 2, rng)
    chain.rebuild_table()


def build_biased_chain(mixture, bias, rng):
    """A chain whose prior favours fewer and larger clusters if `bias` is positive."""
    chain = PartitionChain.from_warmup(mixture, 0, rng)
    prior = chain.collapsed_prior
    chain.collapsed_prior = prior._replace(
        log_new_cluster_weights=prior.log_new_cluster_weights - bias,
        log_size_factors=prior.log_size_factors + bias * np.arange(len(X) + 2) ** 2 / 4,
    )
    chain.points = mixture.statistics
    chain.hmc_update = HmcUpdate(
        chain.points,
        mixture.prior,
        mixture.weight_prior.component_concentration,
        chain.collapsed_prior.log_new_cluster_weights,
        min_mass=0.5,
    )
    return chain


def summarize_partition(exact, labels):
    """The cluster count, the sum of squared sizes and the log score of the partition `labels`."""
    indicators = np.eye(len(X), dtype=int)[labels].T
    log_score = exact.log_scores[indicators @ 2 ** np.arange(len(X))].sum()
    return np.array([labels.max() + 1, np.sum(indicators.sum(axis=1) ** 2), log_score])


def compute_max_z_score(model, move, bias, run_count):
    """The largest |z| of a summary's mean change when `move` is applied once to exact draws."""
    exact = model.exact()
    rng = np.random.default_rng(0)
    chain = build_biased_chain(model.mixture, bias, rng)
    counts = rng.choice(len(exact.cluster_count), run_count, p=exact.cluster_count)
    uniforms = rng.random((run_count, len(X)))
    blocks = sample_partitions(exact.log_scores, exact.log_sums, counts, uniforms)
    changes = []
    for labels in exact.subset_indicators[blocks].argmax(axis=1):
        chain.labels = labels.copy()
        chain.rebuild_table()
        move(chain, rng)
        assert np.array_equal(np.bincount(chain.labels), chain.statistics[:, 0])
        changes.append(
            summarize_partition(exact, chain.labels) - summarize_partition(exact, labels)
        )
    changes = np.array(changes)[:, np.any(changes, axis=0)]  # some moves preserve the count
    return np.abs(changes.mean(axis=0) / changes.std(axis=0)).max() * run_count**0.5


@pytest.mark.parametrize(
    "run_count", [RUN_COUNT, pytest.param(20 * RUN_COUNT, marks=pytest.mark.calibration)]
)
@pytest.mark.parametrize(
    "move", [apply_gibbs_sweep, apply_split_merge, apply_merge_then_split, apply_hmc_update]
)
@pytest.mark.parametrize("kind", MODEL_BUILDERS)
def test_move_preserves_exact_posterior_unless_prior_is_biased(kind, move, run_count):
    model = MODEL_BUILDERS[kind]()
    assert compute_max_z_score(model, move, 0, run_count) < 4
    assert compute_max_z_score(model, move, 3, RUN_COUNT // 2) > 4


@pytest.mark.slow
def test_chains_with_too_few_components_converge_to_the_same_mode():
    """Two components for three groups: the middle group can join either side."""
    model = bz.FiniteMixture(simulate_clusters(300)[0], 2)
    fit = bz.fit(model, 300, chains=6)
    log_likelihoods = model.compute_log_likelihood(fit.draws, np.arange(model.n)).sum(axis=-1)
    assert np.ptp(log_likelihoods.mean(axis=1)) < log_likelihoods.std(axis=1).min()


@pytest.mark.calibration
def test_fit_of_overlapping_clusters_passes_check_only_with_hmc_update(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    model = bz.InfiniteMixture(np.c_[x, rng.normal(np.sin(x), 0.2)])
    check = bz.fit(model, 1000).check
    assert check.passed, check
    monkeypatch.setattr(partition_chain, "MIN_HMC_ENTROPY", np.inf)
    assert not bz.fit(model, 1000).check.passed
