"""`bz.hypothesis`, compared with closed forms and quadrature that do not use the estimator."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from scipy.stats import beta, norm

import bayeszoo as bz
from bayeszoo.inference.pymc_compat.graphs import build_interpreter
from bayeszoo.inference.workflow.hypothesis.parser import Quantity, parse_hypothesis

LOG_2 = np.log(2)
POSTERIOR_SD = 26**-0.5
# The first hypotheses of `compute_expected_log_factors` are not marked slow.
FAST_HYPOTHESIS_COUNT = 3


def is_within_error(factor, expected):
    return abs(factor.log - expected) < 4 * factor.error + 1e-5 < 0.13


def compute_log_integral(log_f, low, high):
    x = np.linspace(low, high, 50_001)[1:-1]
    return special.logsumexp(log_f(x)) + np.log(x[1] - x[0])


def build_means_model(*centres, unit=1):
    """Means with N(0, 1) priors and N(`centres`, `POSTERIOR_SD`) posteriors, times `unit`."""
    with pm.Model(coords={"group": list("abc")[: len(centres)]}) as model:
        mu = pm.Normal("mu", 0, unit, dims="group")
        pm.Deterministic("d", mu[0] - mu[1])
        pm.Deterministic("odds", pm.math.exp(mu[0]))
        pm.Normal("y", mu, unit / 5, observed=np.array(centres) * unit * 26 / 25)
    return model


def compute_expected_log_factors(centre):
    first = norm(centre, POSTERIOR_SD)
    difference = norm(centre, POSTERIOR_SD * 2**0.5)
    prior_difference = norm(0, 2**0.5)
    log_interval_mass = np.log(
        -np.expm1(difference.logcdf(-0.1) - difference.logcdf(0.1))
    ) + difference.logcdf(0.1)
    return {
        "mu[a] = 0": first.logpdf(0) - norm.logpdf(0),
        "mu[a] < mu[b]": difference.logcdf(0) + LOG_2,
        "-0.1 < d < 0.1": log_interval_mass - np.log(2 * prior_difference.cdf(0.1) - 1),
        "mu = 0": first.logpdf(0) - norm.logpdf(0) - np.log(POSTERIOR_SD),
        "2 * d = 0 and mu[b] = mu[a]": difference.logpdf(0) - prior_difference.logpdf(0),
        "odds < 1": first.logcdf(0) + LOG_2,
    }


@pytest.mark.parametrize("centre", [10, pytest.param(0.3, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, marks=() if index < FAST_HYPOTHESIS_COUNT else pytest.mark.slow)
        for index, text in enumerate(compute_expected_log_factors(0))
    ],
)
def test_normal_mean_factors_match_closed_form_in_bulk_and_50_sds_out(text, centre):
    result = bz.hypothesis(build_means_model(centre, 0), text)
    assert is_within_error(result, compute_expected_log_factors(centre)[text])
    assert not is_within_error(result, compute_expected_log_factors(centre + 0.05)[text])


@pytest.mark.calibration
def test_standard_errors_are_calibrated_over_repeated_runs():
    z_scores = []
    for centre in (0.3, 10):
        for text in ("mu[a] < mu[b]", "-0.1 < d < 0.1"):
            for seed in range(int(1000 * centre), int(1000 * centre) + 75, 5):
                factor = bz.hypothesis(build_means_model(centre, 0), text, seed)
                z_scores.append(
                    (factor.log - compute_expected_log_factors(centre)[text]) / factor.error
                )
    print(f"{len(z_scores)} factors: mean {np.mean(z_scores):.2f}, sd {np.std(z_scores):.2f}")
    assert abs(np.mean(z_scores)) < 4 / 30**0.5
    assert np.std(z_scores) < 1 + 4 / 60**0.5


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_order_contradicted_by_data_matches_quadrature_at_any_scale(unit):
    expected = compute_log_integral(
        lambda x: (
            norm.logcdf(x, 3, POSTERIOR_SD)
            + norm.logpdf(x, 2, POSTERIOR_SD)
            + norm.logsf(x, 0, POSTERIOR_SD)
        ),
        -5,
        5,
    )
    result = bz.hypothesis(build_means_model(3, 2, 0, unit=unit), "mu[a] < mu[b] < mu[c]")
    assert is_within_error(result, expected + np.log(6))


@pytest.mark.slow
def test_against_option_gives_ratio_of_two_hypotheses():
    result = bz.hypothesis(build_means_model(1, 0), "d > 0", against="d = 0")
    difference = norm(1, POSTERIOR_SD * 2**0.5)
    assert is_within_error(
        result, difference.logsf(0) + LOG_2 - difference.logpdf(0) + norm.logpdf(0, 0, 2**0.5)
    )


def add_binomial_pair():
    pm.Binomial("y", 500, pm.Beta("p", 1, 1, shape=2), observed=[400, 100])
    first = beta(401, 101)
    second = beta(101, 401)
    log_tail_mass = compute_log_integral(lambda x: second.logpdf(x) + first.logcdf(x - 0.1), 0.1, 1)
    return {
        "p[0] = p[1]": compute_log_integral(lambda x: first.logpdf(x) + second.logpdf(x), 0, 1),
        "p[1] - p[0] > 0.1": log_tail_mass - np.log(0.405),
    }


def add_zero_sum_normal():
    y = np.array([1, 0.2, -1.2])
    pm.Normal("y", pm.ZeroSumNormal("e", shape=3), 0.2, observed=y * 26 / 25)
    return {
        "e = 0": -2 * np.log(POSTERIOR_SD) - y @ y / POSTERIOR_SD**2 / 2,
        "e[0] < e[1]": norm.logcdf(0, 0.8, POSTERIOR_SD * 2**0.5) + LOG_2,
    }


def add_dirichlet_multinomial():
    pm.Multinomial("y", 100, pm.Dirichlet("p", np.ones(3)), observed=[70, 10, 20])
    return {"p[0] < p[1]": beta(71, 11).logcdf(0.5) + LOG_2}


def add_latent_count():
    pm.Normal("y", pm.Poisson("k", 3), observed=5.0)
    k = np.arange(60)
    joint = stats.poisson.pmf(k, 3) * norm.pdf(5, k)
    return {
        "k = 3": np.log(norm.pdf(2) / joint.sum()),
        "k <= 3": np.log(joint[:4].sum() / joint.sum() / stats.poisson.cdf(3, 3)),
    }


def add_prior_potential_model():
    a = pm.Normal("a")
    b = pm.Normal("b")
    pm.Potential("penalty", -1.5 * a**2)
    pm.Normal("y", pt.stack([a, b]), 0.5, observed=[1, 0.3])
    first = norm(0.5, 8**-0.5)
    second = norm(0.24, 0.2**0.5)
    return {
        "a = 0": first.logpdf(0) - norm.logpdf(0, 0, 0.5),
        "a / b > 0": np.log(first.cdf(0) * second.cdf(0) + first.sf(0) * second.sf(0)) + LOG_2,
    }


def add_eight_schools(centred):
    y = np.array([28, 8, -3, 7, -1, 1, 18, 12], float)
    sd = np.array([15, 10, 16, 11, 9, 11, 10, 18], float)
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    if centred:
        theta = pm.Normal("theta", mu, tau, shape=8)
    else:
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
    pm.Normal("y", theta, sd, observed=y)
    taus = np.exp(np.linspace(-12, 16, 3000))
    prior = special.softmax(stats.halfcauchy.logpdf(taus, 0, 5) + np.log(taus))
    cov = 25 + np.multiply.outer(taus**2, np.eye(8))
    total = cov + np.diag(sd**2)
    likelihood = np.exp(-(np.linalg.solve(total, y) @ y + np.linalg.slogdet(total).logabsdet) / 2)
    posterior = prior * likelihood / (prior @ likelihood)
    gain = cov @ np.linalg.inv(total)
    mean = gain @ y
    posterior_cov = gain * sd**2
    contrast = np.eye(8)[0] - np.eye(8)[2]
    at_zero = posterior @ norm.pdf(0, mean[:, 0], posterior_cov[:, 0, 0] ** 0.5)
    below = posterior @ norm.cdf(
        0, mean @ contrast, abs(posterior_cov @ contrast @ contrast) ** 0.5
    )
    result = {
        "theta[0] < theta[2]": np.log(2 * below),
        "theta[0] = 0": np.log(at_zero / (prior @ norm.pdf(0, 0, cov[:, 0, 0] ** 0.5))),
    }
    return result if centred else result | {"tau = 0": np.log(posterior[0] / prior[0])}


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        add_binomial_pair,
        add_zero_sum_normal,
        add_dirichlet_multinomial,
        add_latent_count,
        add_prior_potential_model,
        lambda: add_eight_schools(centred=True),
        lambda: add_eight_schools(centred=False),
    ],
)
def test_factors_match_reference_for_constrained_discrete_and_hierarchical_variables(build):
    with pm.Model() as model:
        expected_by_text = build()
    for text, expected in expected_by_text.items():
        assert is_within_error(bz.hypothesis(model, text, potentials="prior"), expected), text


@pytest.mark.slow
def test_improper_scale_prior_matches_jeffreys_t_test_and_cannot_be_tested():
    y = np.array([1.2, 2.4, 1.3, 1.3, 0.4, 1.0, 1.8, 0.8, 4.6, 1.4])
    with pm.Model() as model:
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -pm.math.log(sigma))
        pm.Normal("y", pm.Cauchy("d", 0, 1) * sigma, sigma, observed=y)
    t = stats.ttest_1samp(y, 0).statistic
    options = {"improper": ["sigma"], "potentials": "prior"}
    alternative_density, _ = integrate.quad(
        lambda d: stats.nct.pdf(t, 9, d * 10**0.5) * stats.cauchy.pdf(d), -3, 8
    )
    assert is_within_error(
        bz.hypothesis(model, "d = 0", **options), np.log(stats.t.pdf(t, 9) / alternative_density)
    )
    with pytest.raises(bz.InputError, match="improper prior"):
        bz.hypothesis(model, "sigma < 1", **options)


def test_default_test_model_accepts_order_and_rejects_scale_dependent_hypotheses():
    x = [1.2, 2.4, 1.3, 0.4, 1.8]
    y = [0, 1, 0.3, 0.2]
    two_sided, one_sided = (bz.t_test(x, y, alternative=side) for side in ("two-sided", "less"))
    expected = (
        one_sided.bayes_factor("effect", "null").log - two_sided.bayes_factor("effect", "null").log
    )
    assert is_within_error(bz.hypothesis(two_sided.models["effect"], "difference < 0"), expected)
    for text in ("difference = 0", "-0.1 < difference < 0.1", "intercept > 0"):
        with pytest.raises(bz.InputError, match="arbitrary"):
            bz.hypothesis(two_sided.models["effect"], text)


def test_existing_evidence_is_reused_without_its_jacobian_or_potential_roles():
    def build_model(y, with_potential=False):
        with pm.Model() as model:
            mu = pm.Normal("mu")
            pm.Normal("y", mu, observed=y)
            if with_potential:
                pm.Potential("penalty", -1.5 * mu**2)
        return model

    comparison = bz.compare(
        {"y": build_model(np.e**2), "log": build_model(2.0)}, transforms={"log": np.log}
    )
    result = bz.hypothesis(comparison.evidences["log"], "mu = 0")
    assert is_within_error(result, norm.logpdf(2) - norm.logpdf(2, 0, 2**0.5))
    existing_evidence = bz.evidence(build_model(2.0, with_potential=True), potentials="likelihood")
    result = bz.hypothesis(existing_evidence, "mu = 0", potentials="prior")
    assert is_within_error(result, norm.logpdf(2) - norm.logpdf(2, 0, 1.25**0.5))


@pytest.mark.slow
def test_rate_and_regression_factors_match_closed_form_in_far_tails():
    with pm.Model() as counts:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=np.full(50, 20))
    posterior = stats.gamma(1002, scale=1 / 51)
    prior = stats.gamma(2)
    assert is_within_error(bz.hypothesis(counts, "rate = 1"), posterior.logpdf(1) - prior.logpdf(1))
    expected = compute_log_integral(posterior.logpdf, 1.9, 2) - prior.logcdf(2)
    result = bz.hypothesis(counts, "rate < 2")
    assert abs(result.log - expected) < 4 * result.error + 1e-3

    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 2)) @ [[1, 1], [0, 0.3]]
    y = X @ [3, -1] + 0.5 * rng.normal(size=200)
    with pm.Model() as regression:
        sd = pm.InverseGamma("variance", 3, 2) ** 0.5
        pm.Normal("y", X @ pm.Normal("b", 0, sd, shape=2), sd, observed=y)
    cov = np.linalg.inv(np.eye(2) + X.T @ X)
    contrast = np.array([1, -1])
    mean = cov @ X.T @ y
    variance = (2 + (y @ y - mean @ X.T @ y) / 2) / 103
    posterior = stats.t(206, contrast @ mean, (variance * contrast @ cov @ contrast) ** 0.5)
    assert is_within_error(bz.hypothesis(regression, "b[0] < b[1]"), posterior.logcdf(0) + LOG_2)
    expected = posterior.logpdf(0) - stats.t.logpdf(0, 6, 0, (4 / 3) ** 0.5)
    assert is_within_error(bz.hypothesis(regression, "b[0] = b[1]"), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "text", "cause"),
    [
        (lambda: pm.Beta("x", 2, 2), "x = 2", "zero or infinite"),
        (lambda: pm.Gamma("x", 0.5, 1), "x = 0", "zero or infinite"),
        (lambda: pm.Normal("x"), "1 < x < 0", "zero or infinite"),
        (lambda: pm.Normal("x"), "x = 0 and x = 1", "contradicts"),
        (lambda: pm.Normal("x"), "x * x = 1", "must be linear"),
        (lambda: pm.Normal("x") * pm.Bernoulli("on", 0.5), "x * on = 0", "point mass"),
    ],
)
def test_hypothesis_without_bayes_factor_raises(build, text, cause):
    with pm.Model() as model:
        pm.Normal("y", build(), observed=0.5)
    with pytest.raises((bz.InputError, bz.EvidenceError), match=cause):
        bz.hypothesis(model, text)


QUANTITIES = {
    "a": Quantity(pt.constant(2.0), []),
    "lambda": Quantity(pt.constant(3.0), []),
    "1|id_sigma": Quantity(pt.constant(5.0), []),
    "a:b": Quantity(pt.constant(np.array([7.0, 11.0])), [[1, "x, y"]]),
    "m": Quantity(pt.constant(np.eye(2)), [range(2), "pq"]),
}


@pytest.mark.parametrize(
    ("text", "expected_constraints"),
    [
        ("a<lambda ≤ 1|id_sigma", [(1, ">"), (2, ">=")]),
        ("a:b[1] = 1e1, a:b['x, y'] == (a + 1)/2", [(-3, "="), (9.5, "=")]),
        ("m[1, q] > −a & a>0", [(3, ">"), (2, ">")]),
    ],
)
def test_parser_resolves_model_names_and_labels(text, expected_constraints):
    actual = [
        (build_interpreter([], [residual])()[0], relation)
        for residual, relation in parse_hypothesis(text, QUANTITIES)
    ]
    assert actual == expected_constraints


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "a != 0",
        "a < 0 or a > 1",
        "a.real > 0",
        "a ** 2 > 1",
        "a > 0 # and a < 1",
        "b = 0",
        "a:b[0] = 0",
        "m[0] = 0",
        "m = a:b",
        "a > _0_",
        "a > 1e999",
        "a > True",
        "",
        None,
    ],
)
def test_parser_rejects_text_outside_grammar(text):
    with pytest.raises(bz.InputError):
        parse_hypothesis(text, QUANTITIES)


def test_parser_does_not_execute_text(tmp_path):
    with pytest.raises(bz.InputError, match="cannot read"):
        parse_hypothesis(f"a < open({str(tmp_path / 'made')!r}, 'w').write('1')", QUANTITIES)
    assert not list(tmp_path.iterdir())


@given(
    st.lists(st.sampled_from([*QUANTITIES, *"<>=-*/()[],.01 '", " and "]), max_size=9).map("".join)
)
def test_parser_returns_constraints_or_raises_input_error_for_any_text(text):
    try:
        constraints = parse_hypothesis(text, QUANTITIES)
    except bz.InputError:
        return
    assert len(constraints) >= 1
