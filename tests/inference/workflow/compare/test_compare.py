"""`bz.compare` on built-in and PyMC models, against closed-form evidences."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats import bayes_factor
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.workflow.compare import BayesFactor

TOSSES = np.array([1, 0, 1, 1, 0, 0, 1])


def test_coin_comparison_matches_closed_form_probabilities_and_predictions():
    models = {"fair": bz.Coin(TOSSES, bias=0.5), "any": bz.Coin(TOSSES)}
    result = bz.compare(models, prior={"fair": 1 / 3, "any": 2 / 3})
    fair_probability = (1 / 128) / (1 / 128 + 2 / 280)
    assert result.probabilities == pytest.approx(
        {"fair": fair_probability, "any": 1 - fair_probability}
    )
    assert result.bayes_factor("any", "fair").value == pytest.approx(128 / 280)
    assert result.predict() == pytest.approx(fair_probability / 2 + (1 - fair_probability) * 5 / 9)
    assert result.predict(method="select") == 0.5
    assert "favour “fair” over “any”" in result.headline
    assert "not worth mentioning" in result.headline
    assert result.history()["fair"].tolist()[:3] == pytest.approx([1 / 3, 1 / 3, 3 / 7])
    assert result.loo["elpd"]["fair"] == pytest.approx(7 * np.log(0.5))
    assert result.loo["elpd"]["any"] == pytest.approx(
        4 * np.log(4 / 8) + 3 * np.log(3 / 8), abs=0.1
    )
    assert "not evidence" in result.loo_table.to_text()


def test_best_model_follows_prior_when_it_outweighs_bayes_factor():
    result = bz.compare(
        {"fair": bz.Coin(TOSSES, bias=0.5), "any": bz.Coin(TOSSES)}, {"fair": 1, "any": 9}
    )
    assert result.best == "any"
    assert "favour “fair” over “any”" in result.headline


@pytest.mark.parametrize(
    ("log10", "expected"),
    [(0.4, "not worth mentioning"), (0.6, "substantial"), (-1.5, "strong"), (2.1, "decisive")],
)
def test_strength_follows_jeffreys_scale(log10, expected):
    assert BayesFactor(log10 * np.log(10), 0).strength == expected


def test_nested_coin_factor_matches_savage_dickey_ratio():
    coin = bz.Coin(TOSSES)
    result = bz.compare({"any": coin, "fair": bz.Coin(TOSSES, bias=0.5)})
    factor = result.bayes_factor("any", "fair")
    assert factor.value == pytest.approx(1 / stats.beta(5, 4).pdf(0.5))
    estimates = []
    for seed in range(8):
        prior = {"mu": coin.sample_prior(50_000, np.random.default_rng(100 + seed))["mu"][None]}
        density_ratio = bayes_factor(coin.exact().sample(50_000, seed), "mu", 0.5, prior=prior)
        estimates.append(float(density_ratio["mu"].sel(bf_type="BF10")))
    smoothing_bias = 0.01 * factor.value  # kernel density estimation is biased low at the mode
    assert np.mean(estimates) == pytest.approx(
        factor.value, abs=4 * stats.sem(estimates) + smoothing_bias
    )


def build_pymc_coin(add_likelihood):
    with pm.Model() as graph:
        add_likelihood(pm.Beta("mu", 2, 2))
    return graph


@pytest.mark.parametrize(
    ("build_other", "message"),
    [
        (lambda: build_pymc_coin(lambda mu: pm.Binomial("y", 7, mu, observed=4)), "count of heads"),
        (lambda: build_pymc_coin(lambda mu: pm.Normal("y", mu, observed=TOSSES)), "density"),
        (lambda: bz.Coin(1 - TOSSES), "values differ"),
        (lambda: bz.Coin(TOSSES[::-1]), "order"),
        (lambda: bz.Coin.from_counts(3, 7), "values differ"),
    ],
)
def test_compare_raises_on_different_observations(build_other, message):
    with pytest.raises(bz.InputError, match=message):
        bz.compare({"sequence": bz.Coin(TOSSES), "other": build_other()})


def test_compare_accepts_counts_against_sequences_and_at_large_sizes():
    result = bz.compare({"a": bz.Coin(TOSSES), "b": bz.Coin.from_counts(4, 7)})
    assert result.probabilities["a"] == pytest.approx(0.5)
    large_models = {
        "fair": bz.Coin.from_counts(5 * 10**9, 10**10, bias=0.5),
        "any": bz.Coin.from_counts(5 * 10**9, 10**10),
    }
    result = bz.compare(large_models)
    assert result.bayes_factor("fair", "any").log == pytest.approx(
        np.log(2e10 / np.pi) / 2, abs=1e-3
    )
    assert "1,000 random rows" in result.loo_table.to_text()


def test_pymc_coin_matches_equivalent_builtin_coin():
    with pm.Model() as fixed:
        pm.Bernoulli("y", 0.3, observed=TOSSES)
    graph = build_pymc_coin(lambda mu: pm.Bernoulli("y", mu, observed=TOSSES))
    result = bz.compare({"graph": graph, "zoo": bz.Coin(TOSSES, 2, 2), "fixed": fixed})
    factor = result.bayes_factor("graph", "zoo")
    assert 0 < factor.error < 0.01
    assert abs(factor.log) < 4 * factor.error
    assert 0 < result.probability_errors["graph"] < factor.error
    assert result.evidences["fixed"].log_evidence == pytest.approx(np.log(0.3**4 * 0.7**3))
    estimated = result.evidences["graph"]
    exact = result.evidences["zoo"]
    assert estimated.complexity == pytest.approx(
        exact.complexity, abs=4 * np.hypot(estimated.error, estimated.accuracy_error)
    )
    assert result.predict_with("fixed") == pytest.approx(0.3)
    assert result.predict_with("graph") == pytest.approx(6 / 11, abs=4 * 0.144 / np.sqrt(400))
    assert set(result.loo.index) == {"graph", "zoo", "fixed"}


def test_model_with_zero_evidence_has_zero_probability(table):
    X, y = table("iris")
    models = {
        "hard": bz.HardClassifier(X, y),
        "fixed": bz.NoisyClassifier(X, y, 0.1),
        "learned": bz.NoisyClassifier(X, y),
    }
    result = bz.compare(models)
    learned_probability = 1 / (1 + np.exp(-24.8947837 + 24.42412391))
    assert result.probabilities == pytest.approx(
        {"hard": 0, "fixed": 1 - learned_probability, "learned": learned_probability}
    )
    assert result.predict([[4.9, 1.6]]) == pytest.approx(
        learned_probability * 0.89813172 + (1 - learned_probability) * 0.77579122
    )
    assert "likelihood is 0 or 1" in result.loo_table.to_text()
    with pytest.raises(bz.InputError, match="impossible"):
        bz.compare({"a": models["hard"], "b": models["hard"]})


@pytest.mark.parametrize("prior", [{"a": 1}, {"a": 1, "b": 0}, {"a": 1, "b": np.nan}, [1, 1]])
def test_compare_raises_on_invalid_prior(prior):
    with pytest.raises(bz.InputError, match="prior"):
        bz.compare({"a": bz.Coin("1"), "b": bz.Coin("1")}, prior)
