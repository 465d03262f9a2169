"""The hard and noisy classifiers: their PyMC graphs, inputs and label diagnostics."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats

import bayeszoo as bz
from bayeszoo.models.examples import TRUE_NORMAL, TRUE_OFFSET, noisy_points

X = np.array([[0, 0], [1, 0], [0, 1], [2, 2.0]])
Y = [0, 0, 0, 1]


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: bz.HardClassifier(
            [[-1, 0], [1, 0], [0, 1e-7]], [0, 0, 1], prior="naive", standardize=False
        ),
        bz.NoisyClassifier.example,
    ],
    ids=["hard", "noisy"],
)
def test_pymc_sampling_functions_on_graph_match_exact_results(create_model):
    model = create_model()
    with model.pymc:
        idata = pm.sample(chains=4, cores=1, random_seed=0, quiet=True)
        prior = pm.sample_prior_predictive(2000, random_seed=0)
        replicated = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    assert bz.check(model, idata).passed
    assert prior["prior_predictive"]["y"].dims == ("chain", "draw", "row")
    exponent = 2 if model.prior_name == "naive" else 1
    assert stats.kstest((prior["prior"]["r"].values[0] / 3) ** exponent, "uniform").pvalue > 1e-3
    expected = model.exact().predict(model.data.raw)
    residuals = replicated["posterior_predictive"]["y"].mean(["chain", "draw"]) - expected
    assert (np.abs(residuals) <= 5 * np.sqrt(expected * (1 - expected) / 2000) + 1e-6).all()
    # Neal's form of the rule: sign·(w·x − 1) > 0.
    draw = idata["posterior"].isel(chain=0, draw=0)
    neal_margins = draw["sign"].item() * (X @ draw["w"].values - 1)
    np.testing.assert_allclose(
        neal_margins * draw["r"].item(), X @ draw["normal"].values - draw["offset"].item()
    )


def test_step_registration_leaves_unrelated_models_on_nuts():
    assert bz.HardClassifier(X, Y).pymc.free_RVs
    with pm.Model() as other:
        pm.Normal("offset")
    assert list(assign_step_methods(other)[1]) == [pm.NUTS]


def test_errors_distinguish_inseparable_data_from_separable_beyond_radius(table):
    inseparable = bz.HardClassifier(*table("xor"))
    assert inseparable.exact().log_evidence == -np.inf
    with pytest.raises(bz.InputError, match=r"not separable.*NoisyClassifier"):
        bz.fit(inseparable)
    with pytest.raises(bz.InputError, match="not separable"):
        pm.sample(model=inseparable.pymc, quiet=True)
    distant_points = [[5, -50], [5, 50], [6, 0]]
    assert (
        bz.HardClassifier(distant_points, [0, 0, 1], standardize=False).exact().log_evidence
        == -np.inf
    )
    with pytest.raises(bz.InputError, match=r"only beyond the radius.* lies 5"):
        bz.fit(bz.HardClassifier(distant_points, [0, 0, 1], standardize=False))


def test_fit_succeeds_when_maximum_margin_plane_is_beyond_radius():
    """The maximum margin is near x = 6; only lines just above x = 2.999 are within the radius."""
    points = [[2.999, -50], [2.999, 50], [9, 0]]
    assert bz.fit(bz.HardClassifier(points, [0, 0, 1], standardize=False)).check.passed


def test_posterior_is_invariant_to_units_label_coding_and_container_type(table):
    frame, labels = table("iris")
    expected = bz.NoisyClassifier(frame, labels).exact()
    for features in (
        frame * [1e200, 1e-200],
        frame + 1e4,
        frame.to_numpy().tolist(),
        pl.from_pandas(frame),
    ):
        model = bz.NoisyClassifier(features, pl.Series(labels))
        assert model.exact().log_evidence == pytest.approx(expected.log_evidence, abs=1e-9)
    other = bz.NoisyClassifier(frame, labels, positive="versicolor").exact()
    shuffled = pl.DataFrame({"note": ["a"], "petal width": [1.6], "petal length": [4.9]})
    assert other.predict(shuffled) == pytest.approx(1 - expected.predict([4.9, 1.6]))


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        ([0, 1], 1),
        ([1, -1], 1),
        ([True, False], True),
        (["yes", "No"], "yes"),
        (["a", "B"], "B"),
        ([0, 0], 1),
        (["cat", "cat"], "cat"),
    ],
)
def test_positive_label_defaults_to_greater_label(labels, positive):
    model = bz.NoisyClassifier([0, 1], labels)
    assert model.positive == positive
    assert model.observed().tolist() == [label == positive for label in labels]


def test_suspects_identify_flipped_labels_and_margins_match_weights():
    points, labels = noisy_points(400, seed=1)
    fit = bz.fit(bz.NoisyClassifier(points * [10, 1] + [100, 0], labels))
    distance = points @ TRUE_NORMAL - TRUE_OFFSET
    is_flipped = np.sign(distance) != labels
    ranked = bz.suspects(fit)
    is_far_from_boundary = np.abs(distance) > 0.3
    np.testing.assert_allclose(
        ranked["p_flipped"].sort_index()[is_far_from_boundary],
        is_flipped[is_far_from_boundary],
        atol=0.05,
    )
    assert ranked["p_flipped"].is_monotonic_decreasing
    assert ranked["label"].sort_index().tolist() == labels.tolist()
    # Given k errors, ε has mean (k + 1)/(n + 2).
    assert (ranked["p_flipped"].sum() + 1) / 402 == pytest.approx(
        fit.model.exact().epsilon.mean, abs=1e-3
    )
    weights = bz.weights(fit)["weight"].to_numpy()
    margins = np.column_stack([fit.model.data.raw, np.ones(400)]) @ weights
    np.testing.assert_allclose(margins * labels, ranked["margin"].sort_index(), atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X * [1, np.nan]}, "'x2' is NaN or infinite at index 0"),
        ({"X": X + np.inf}, "infinite"),
        ({"X": np.ma.masked_equal(X, 2)}, "NaN"),
        ({"X": [["a", "b"]] * 4}, "real numbers"),
        ({"X": X * [1, 0]}, "'x2' is constant"),
        ({"X": np.zeros((4, 600))}, "limit"),
        ({"X": X * 1e-12, "standardize": False}, "too close together"),
        ({"y": [0, 1]}, "4 rows but 2 labels"),
        ({"y": [0, 1, 2, 0]}, "two classes, not 3"),
        ({"y": ["a", np.nan, "a", "a"]}, "missing at index 1"),
        ({"y": pd.Series(["a", None, "b", "a"])}, "missing"),
        ({"y": [1, "1", 1, 1]}, "mix types"),
        ({"positive": 2}, "not one of 0, 1"),
        ({"y": ["cat"] * 4, "positive": "Cat"}, "only in spelling"),
        ({"radius": 0}, "radius must be positive"),
        ({"prior": "flat"}, "corrected"),
        ({"epsilon": 0.5}, "below 0.5"),
        ({"epsilon": -0.1}, "at least 0"),
        ({"epsilon_prior": (0, 1)}, "epsilon_prior"),
    ],
)
def test_invalid_argument_raises_input_error(arguments, message):
    with pytest.raises(bz.InputError, match=message):
        bz.NoisyClassifier(**{"X": X, "y": Y} | arguments)


def test_predict_with_invalid_rows_raises_input_error(table):
    exact = bz.NoisyClassifier(*table("iris")).exact()
    for rows, message in [
        (None, "needs X"),
        ([[1, 2, 3]], "3 features"),
        (pd.DataFrame({"a": [1], "b": [2]}), "petal length"),
    ]:
        with pytest.raises(bz.InputError, match=message):
            exact.predict(rows)
