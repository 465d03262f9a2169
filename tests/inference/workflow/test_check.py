"""Both error rates of the check."""

import numpy as np
import pytest
from arviz_base import from_dict

import bayeszoo as bz
from bayeszoo.inference.workflow.check import check_draws


def draw_exact_chains(model, seed, chains=4, draws=1000):
    exact_draws = model.exact().draw(chains * draws, np.random.default_rng(seed))
    return {name: v.reshape(chains, draws, *v.shape[1:]) for name, v in exact_draws.items()}


def describe_problems(model, draws):
    return " ".join(bz.check(model, from_dict({"posterior": draws})).problems)


@pytest.fixture(scope="module")
def hard(table):
    return bz.HardClassifier(*table("separable"), standardize=False)


def test_draws_from_the_naive_prior_fail(hard, table):
    naive = bz.HardClassifier(*table("separable"), prior="naive", standardize=False)
    assert "offset" in describe_problems(hard, bz.fit(naive).draws)
    assert not describe_problems(hard, bz.fit(hard).draws)


def test_a_wrong_epsilon_fails(table):
    right, wrong = (bz.NoisyClassifier(*table("iris"), epsilon) for epsilon in (0.1, 0.15))
    assert "(z =" in describe_problems(right, bz.fit(wrong).draws)


def test_draws_from_one_of_two_modes_fail(table):
    model = bz.NoisyClassifier(*table("xor"), standardize=False)
    draws = model.exact().draw(20_000, np.random.default_rng(0))
    indices = np.flatnonzero(draws["normal"] @ np.median(draws["normal"], axis=0) > 0)[:4000]
    assert "(z =" in describe_problems(model, {name: v[indices][None] for name, v in draws.items()})


@pytest.mark.parametrize("stuck", [1, 4])
def test_stuck_chains_fail(hard, stuck):
    draws = draw_exact_chains(hard, 0)
    for values in draws.values():
        values[:stuck] = values[0, 0]
    assert describe_problems(hard, draws)


def test_a_chain_frozen_at_the_mean_fails():
    assert "sd of mu" in describe_problems(bz.Coin("1011001"), {"mu": np.full((4, 1000), 5 / 9)})


@pytest.mark.parametrize("draws", [1, 20, 80])
def test_too_few_draws_never_pass(hard, draws):
    assert "needs" in describe_problems(hard, draw_exact_chains(hard, 0, draws=draws))


def test_divergences_and_nans_fail():
    coin = bz.Coin("1011001")
    draws = draw_exact_chains(coin, 0)
    idata = from_dict({"posterior": draws, "sample_stats": {"diverging": draws["mu"] > 0.9}})
    assert "diverged" in bz.check(coin, idata).headline
    draws["mu"][0, 0] = np.nan
    assert "NaN" in describe_problems(coin, draws)


def test_draws_of_another_model_raise(hard):
    with pytest.raises(bz.InputError, match="no variable 'normal'"):
        bz.check(hard, bz.fit(bz.Coin("10")).idata)
    with pytest.raises(bz.InputError, match="DataTree"):
        bz.check(hard, {"normal": 1})


def test_mcse_matches_arviz():
    from arviz_stats import mcse

    fit = bz.fit(bz.Coin("1011001"))
    assert fit.check.rows[0].mcse == pytest.approx(float(mcse(fit.idata)["mu"]), rel=0.03)


def count_false_alarms(model, runs, source):
    checks = [check_draws(model, source(model, seed)) for seed in range(1000, 1000 + runs)]
    scores = np.array([[row.z for row in check.rows] for check in checks])
    return sum(not check.passed for check in checks), scores


def test_exact_coin_draws_rarely_fail():
    alarms, scores = count_false_alarms(bz.Coin("1011001"), 300, draw_exact_chains)
    assert alarms <= 3
    assert scores[:, 0].std() == pytest.approx(1, abs=4 / np.sqrt(2 * 300))


SOURCES = {
    "exact draws": draw_exact_chains,
    "MCMC": lambda model, seed: bz.fit(model, seed=seed, cores=1).draws,
}


@pytest.mark.calibration
@pytest.mark.parametrize("source", ["exact draws", "MCMC"])
def test_false_alarm_rate_is_below_one_percent(table, source):
    models = [bz.Coin("1011001"), bz.HardClassifier(*table("separable"), standardize=False)]
    models += [bz.NoisyClassifier(*table(name)) for name in ("noisy", "xor", "iris")]
    alarms = [count_false_alarms(model, 300, SOURCES[source])[0] for model in models]
    print(f"{source}: false alarms in 300 runs each of coin, hard, noisy, xor, iris: {alarms}")
    assert sum(alarms) <= 0.01 * 300 * len(models)
