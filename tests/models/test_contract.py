"""The contract of `bz.Model`, tested on every built-in model."""

import json
import re

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.inference.core.draws import flatten_draws
from bayeszoo.models.registry import AVERAGES, ZOO, get_model_class

BATCH_COUNT = 20


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ZOO])
def fit(request, fitted):
    return fitted(request.param)


def build_new_rows(model):
    """Return the midpoints of the first rows of the data, or None if there are no features."""
    return (model.data.raw[:3] + model.data.raw[1:4]) / 2 if model.features else None


@pytest.mark.parametrize("name", ZOO | AVERAGES)
def test_model_class_has_its_registry_name_and_at_most_one_intermediate_base(name):
    model_class = get_model_class(name)
    assert model_class.zoo_name == name
    (base,) = model_class.__bases__
    assert base is bz.Model or base.__bases__[0] is bz.Model


def test_answer_returns_a_sentence_and_json_metrics(fit):
    summary = fit.answer()
    assert summary.sentence.endswith(".")
    assert not summary.sentence.startswith("Posterior means")  # the fallback for users' models
    assert json.loads(json.dumps(summary.metrics))


def test_model_class_is_exported_by_the_package(fit):
    assert getattr(bz, type(fit.model).__name__) is type(fit.model)


def test_default_fit_passes_its_check(fit):
    assert fit.check.passed, fit.check
    assert bz.check(fit.model, fit.idata).rows == fit.check.rows


def test_check_passes_exact_draws_and_fails_prior_draws(fit):
    model = fit.model
    rng = np.random.default_rng(0)
    if model.find_exact() is None:
        assert "no exact answer" in fit.check.headline
        return
    assert {row.statistic for row in fit.check.rows} >= {"mean", "sd", "prediction"}
    idata = model.exact().sample(4000, seed=1)
    assert bz.check(model, idata).passed
    for name, values in model.sample_prior(4000, rng).items():
        idata["posterior"][name].values[0] = values
    assert not bz.check(model, idata).passed


def test_with_observed_returns_the_same_class_with_the_simulated_data(fit):
    model = fit.model
    rng = np.random.default_rng(0)
    y = model.simulate_observations(model.sample_prior(2, rng), np.arange(model.n), rng)[0]
    other_model = model.with_observed(y)
    assert type(other_model) is type(model)
    np.testing.assert_allclose(other_model.observed(), y)


def test_fit_predictions_match_exact_predictions_within_monte_carlo_error(fit):
    model = fit.model
    X = build_new_rows(fit.model)
    if not (exact := model.find_exact()):
        pytest.skip("the model has no exact posterior")
    batches = {
        name: np.split(values, BATCH_COUNT) for name, values in flatten_draws(fit.draws).items()
    }
    means = [
        model.predict({name: values[index] for name, values in batches.items()}, X)
        for index in range(BATCH_COUNT)
    ]
    resolution = 1 / np.prod(fit.shape)  # the probability of an event that occurs in one draw
    mcse = np.std(means, axis=0, ddof=1) / BATCH_COUNT**0.5 + resolution
    assert np.all(np.abs(fit.predict(X) - exact.predict(X)) < 5 * mcse)
    # Negative control: the same tolerance rejects the posterior of different data.
    other_model = model.with_observed(
        np.maximum(model.observed(), np.quantile(model.observed(), 0.7))
    )
    other_posterior = other_model.find_exact() or bz.fit(other_model)
    assert np.any(np.abs(fit.predict(X) - other_posterior.predict(X)) > 5 * mcse)


def test_comparing_a_model_with_itself_returns_the_prior_probabilities(fit):
    if fit.model.find_exact() is None:
        pytest.skip("its evidence is estimated, and tested with the model")
    comparison = bz.compare({"a": fit.model, "b": fit}, prior={"a": 1, "b": 3})
    assert comparison.probabilities["b"] == pytest.approx(0.75)
    assert comparison.evidences["a"].complexity > 0


def test_loaded_fit_has_identical_settings_and_predictions(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    X = build_new_rows(fit.model)
    assert loaded.model.describe_settings() == fit.model.describe_settings()
    assert np.array_equal(loaded.predict(X), fit.predict(X))


def test_report_is_a_small_self_contained_page_with_alt_text(fit, tmp_path):
    html = bz.report(fit, tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(html.encode()) < 3e6
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert not re.search(r'<img(?![^>]*alt="[^"]{10,}")', html)
    assert html.index('class="answer"') < html.index("Check passed") < html.index("<h2>")
