"""`bz.t_test` integrates over δ and σ, and is tested against the paper's integral over g."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayeszoo as bz

SIGNS = {"two-sided": 0, "greater": 1, "less": -1}


def compute_log_survival(x, dof):
    """Return the log survival function of Student's t at `x`, by quadrature in log space."""
    steps = np.arange(-25, 25, 0.2)
    log_integrand = stats.t.logpdf(np.abs(x)[:, None] + np.exp(steps), dof) + steps + np.log(0.2)
    log_tail = special.logsumexp(log_integrand, axis=1)
    return np.where(x > 0, log_tail, np.log1p(-np.exp(log_tail)))


def compute_reference_log_factor(t, size, dof, scale=2**-0.5, alternative="two-sided"):
    """Return the log Bayes factor of Rouder et al. (2009), for the effective sample `size`.

    Given g, a one-sided alternative multiplies it by twice that side's posterior probability.
    """
    g = scale**2 * np.exp(np.arange(-10, 45, 0.25))
    shrinkage = 1 / (1 + size * g)
    log_integrand = np.log(shrinkage) / 2 - (dof + 1) / 2 * (
        np.log1p(shrinkage * t**2 / dof) - np.log1p(t**2 / dof)
    )
    sign = SIGNS[alternative]
    if sign:
        x = t * np.sqrt(size * g * shrinkage * (dof + 1) / (dof + shrinkage * t**2))
        log_integrand += np.log(2) + compute_log_survival(-sign * x, dof + 1)
    log_prior_weights = stats.invgamma.logpdf(g, 0.5, scale=scale**2 / 2) + np.log(0.25 * g)
    return special.logsumexp(log_integrand + log_prior_weights)


def generate_sample(t, n):
    """Return `n` values with unit standard deviation and the t statistic `t`."""
    return stats.zscore(np.random.default_rng(0).normal(size=n), ddof=1) + t / n**0.5


def compute_log_factor(*samples, **options):
    return bz.t_test(*samples, **options).bayes_factor("effect", "null").log


@pytest.mark.parametrize("alternative", SIGNS)
@pytest.mark.parametrize(
    ("t", "n"),
    [(0, 2), (3, 2), (2.2, 20), (50, 5), (50, 1000), (-1e4, 30), (2, 10**6), (50, 10**6)],
)
def test_one_sample_factor_matches_reference_for_ordinary_and_extreme_data(t, n, alternative):
    expected = compute_reference_log_factor(t, n, n - 1, alternative=alternative)
    assert compute_log_factor(generate_sample(t, n), alternative=alternative) == pytest.approx(
        expected, abs=1e-5
    )


@settings(max_examples=25)
@given(
    st.integers(2, 40),
    st.integers(2, 300),
    st.floats(-6, 6),
    st.floats(0.01, 30),
    st.sampled_from(list(SIGNS)),
    st.sampled_from([1e-30, 1, 1e30]),
)
def test_two_sample_factor_matches_reference_in_any_units(n, m, shift, scale, alternative, unit):
    x = 100 + shift + generate_sample(0, n)
    y = 98 + 2 * generate_sample(0, m)
    t = stats.ttest_ind(x - 2, y).statistic
    actual = compute_log_factor(
        x * unit, y * unit, alternative=alternative, scale=scale, mu=2 * unit
    )
    assert actual == pytest.approx(
        compute_reference_log_factor(t, n * m / (n + m), n + m - 2, scale, alternative), abs=1e-5
    )


@pytest.mark.parametrize(
    ("alternative", "expected"),
    [("two-sided", 2.848327), ("greater", 3.538549), ("less", -2.294373)],
)
def test_paired_factor_matches_r_on_sleep_data(alternative, expected):
    """Only the data's t statistic matters. `expected` is from BayesFactor 0.9.12."""
    before = np.arange(10.0)
    after = before + generate_sample(4.0621277, 10)
    actual = compute_log_factor(after, before, paired=True, alternative=alternative)
    assert actual == pytest.approx(expected, abs=1e-5)
    assert abs(compute_log_factor(after, before, alternative=alternative) - expected) > 0.1


@pytest.mark.parametrize(("t", "alternative"), [(2, "greater"), (50, "two-sided"), (50, "less")])
def test_gibbs_sampler_passes_exact_posterior_check(t, alternative):
    model = bz.TTest(generate_sample(t, 30), alternative=alternative)
    assert bz.fit(model).check.passed


@pytest.mark.calibration
@pytest.mark.parametrize("alternative", SIGNS)
@pytest.mark.parametrize("y", [None, generate_sample(0, 9)], ids=["one", "two"])
def test_pymc_graph_evidence_matches_exact_evidence(y, alternative):
    model = bz.TTest(generate_sample(3, 12), y, alternative=alternative, mu=0.2)
    actual = bz.evidence(model.pymc)
    exact = bz.evidence(model)
    assert abs(actual.log_evidence - exact.log_evidence) < 4 * actual.error
    assert abs(actual.accuracy - exact.accuracy) < 4 * actual.accuracy_error


def test_sensitivity_matches_reference_at_each_default_scale():
    result = bz.t_test(generate_sample(2.5, 20), alternative="greater", scale=1).sensitivity()
    assert (result.values[0], result.values[-1]) == (0.25, 4)
    expected = [
        compute_reference_log_factor(2.5, 20, 19, scale, "greater") for scale in result.values
    ]
    assert [factor.log for factor in result.factors["effect"]] == pytest.approx(expected, abs=1e-5)


def test_one_sided_headline_names_the_effect_direction():
    result = bz.t_test(generate_sample(9, 20), alternative="less")
    assert "the null over a negative effect" in result.headline


def test_compare_raises_unless_reference_priors_cancel():
    x = generate_sample(2, 12)
    y = generate_sample(0, 9)
    comparison = bz.compare({side: bz.TTest(x, alternative=side) for side in ("greater", "less")})
    assert comparison.factors_only
    for models in (
        [bz.TTest(x), bz.LinearRegression(np.arange(12.0), x)],
        [bz.TTest(x), bz.LinearEffects("y ~ 1", {"y": x})],
        [bz.TTest(x, y), bz.TTest(x, y, mu=3)],
    ):
        with pytest.raises(bz.InputError, match="would be arbitrary"):
            bz.compare(dict(zip("ab", models, strict=True)))


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([[1.0]], {}, "needs 2 values"),
        ([[2, 2, 2]], {}, "do not vary"),
        ([[1.1, 2.1, 3.1], [1, 2, 3]], {"paired": True}, "do not vary"),
        ([[1, np.nan, 2]], {}, "missing"),
        ([[1, 2, 4], [1, 2]], {"paired": True}, "same length"),
        ([pd.Series([1, 2, 4]), pd.Series([0, 3, 1])[::-1]], {"paired": True}, "different orders"),
        ([[1, 2, 4]], {"alternative": "more"}, "alternative"),
        ([[1, 2, 4]], {"scale": 0}, "scale"),
    ],
)
def test_t_test_raises_descriptive_error_on_invalid_input(samples, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.t_test(*samples, **options)
