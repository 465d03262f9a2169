"""The hyperplane sampler inside pm.sample."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats import mcse

import bayeszoo as bz
from bayeszoo.inference.families.hyperplane.sampler.pymc_step import HyperplaneStep

X = np.array([[0, 0], [1, 0], [0, 1], [2, 2.0]])
Y = [0, 0, 0, 1]
OPTIONS = {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}


def create_step(graph):
    value_variables = [
        graph.rvs_to_values[rv] for rv in graph.free_RVs if hasattr(rv.tag, "bayeszoo")
    ]
    return HyperplaneStep(value_variables, model=graph)


@pytest.fixture(scope="module")
def high_dimensional_model():
    points = np.random.default_rng(0).normal(size=(300, 12))
    return bz.HardClassifier(points, points[:, 0] > 0, standardize=False)


def test_chains_start_at_their_initvals(high_dimensional_model):
    """Without tuning, a draw in twelve features is close to the previous point."""
    draws = bz.fit(high_dimensional_model, 200, 1).draws
    initvals = [
        {"direction": draws["normal"][0, i], "offset": draws["offset"][0, i]} for i in (0, -1)
    ]
    idata = pm.sample(
        1, tune=0, chains=2, initvals=initvals, model=high_dimensional_model.pymc, **OPTIONS
    )
    first_normals = idata["posterior"]["normal"].to_numpy()[:, 0]
    distances = np.linalg.norm(first_normals[:, None] - draws["normal"][0, [0, -1]], axis=-1)
    assert distances.diagonal().max() < distances[[0, 1], [1, 0]].min() / 2


def test_step_starts_from_point_argument(high_dimensional_model):
    step = create_step(high_dimensional_model.pymc)
    draws = bz.fit(high_dimensional_model, 200, 1).draws
    step.setup_chain(np.random.default_rng(0), 0, 10)
    normals = draws["normal"][0, ::50]
    for index, offset in enumerate(draws["offset"][0, ::50]):
        point, _ = step.step({"direction": normals[index], "offset": offset, "other": 7})
        normal = point["direction"] / np.linalg.norm(point["direction"])
        assert np.linalg.norm(normals - normal, axis=1).argmin() == index
        assert point["other"] == 7


def test_step_is_used_when_graph_gains_independent_variables():
    model = bz.NoisyClassifier(X, Y)
    with model.pymc as graph:
        pm.Normal("z", pm.Normal("level"), observed=[1.0, 2.0])
        pm.Deterministic("twice", 2 * graph["offset"])
        idata = pm.sample(chains=2, tune=200, **OPTIONS)
    assert isinstance(create_step(graph), HyperplaneStep)
    assert bz.check(model, idata).passed
    error = float(mcse(idata, var_names=["level"])["level"])
    assert abs(idata["posterior"]["level"].mean() - 1) < 4 * error < 0.2


def test_fit_with_added_potential_samples_modified_density():
    """A Potential of (1 − ε)⁹ turns the flat prior of ε into a Beta(1, 10)."""
    model = bz.NoisyClassifier(X, Y)
    with model.pymc as graph:
        pm.Potential("penalty", 9 * pm.math.log(1 - graph["epsilon"]))
    fit = bz.fit(model, 1500, 2, cores=1)
    assert bz.check(bz.NoisyClassifier(X, Y, epsilon_prior=(1, 10)), fit.idata).passed
    assert "epsilon" in fit.check.headline
    assert not fit.check.passed


@pytest.mark.parametrize("change", ["child", "data", "fixed"])
def test_step_falls_back_to_slice_when_full_conditional_changes(change):
    graph = bz.NoisyClassifier(X, Y).pymc
    if change == "child":
        with graph:
            pm.Normal("near", graph["offset"])
    else:
        graph = pm.observe(graph, {"y": [1, 0, 0, 1]} if change == "data" else {"epsilon": 0.1})
    assert not isinstance(create_step(graph), HyperplaneStep)


def test_compiled_log_density_contains_no_slow_compiling_ops():
    compiled = pm.Slice(model=bz.NoisyClassifier.example().pymc, blocked=True).logp
    operations = {type(node.op).__name__ for node in compiled.maker.fgraph.apply_nodes}
    assert operations.isdisjoint({"SpecifyShape", "Dot", "Gemv"})
