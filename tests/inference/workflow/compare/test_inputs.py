"""The inputs of `bz.compare`: precomputed evidences, improper priors and transformed data."""

import pickle
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayeszoo as bz
from bayeszoo.inference.workflow.compare.transforms import compute_log_jacobians
from bayeszoo.inference.workflow.user_model import UserModel

Y = np.array([1.2, 2.4, 1.3, 1.3, 0.4, 1.0, 1.8, 0.8, 4.6, 1.4])


def build_normal_model(y=Y, scale=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, scale), 1, observed=y)
    return model


def compute_exact_log_evidence(y, scale=1.0):
    return stats.multivariate_normal(cov=np.eye(len(y)) + scale**2).logpdf(y)


def matches_log_factor(factor, expected):
    """Return whether `factor` is within 4 standard errors of `expected`, and is precise."""
    return abs(factor.log - expected) < 4 * factor.error + 1e-9 < 0.07


@pytest.fixture(scope="module")
def normal_evidence():
    return bz.evidence(build_normal_model(), seed=5)


def test_compare_accepts_evidences_and_draws_and_validates_their_data(normal_evidence):
    stored = pickle.loads(pickle.dumps(normal_evidence))
    result = bz.compare(
        {"stored": stored, "pair": (build_normal_model(scale=3), normal_evidence.draws())}
    )
    assert result.evidences["stored"].log_evidence == normal_evidence.log_evidence
    assert matches_log_factor(
        result.bayes_factor("stored", "pair"),
        compute_exact_log_evidence(Y) - compute_exact_log_evidence(Y, 3),
    )
    assert "and 5 for “stored”" in result.methods()
    with pytest.raises(bz.InputError, match="values differ"):
        bz.compare({"stored": stored, "other": build_normal_model(Y + 1)})
    with pytest.raises(bz.EvidenceError, match="pair: idata was drawn with other data"):
        bz.compare(
            {
                "stored": stored,
                "pair": (build_normal_model(), bz.evidence(build_normal_model(Y + 1)).draws()),
            }
        )


def test_evidence_error_retains_evidences_of_other_models():
    with pm.Model() as flat:
        pm.Bernoulli("y", logit_p=pm.Flat("odds"), observed=[1, 0])
    with pytest.raises(bz.EvidenceError, match="flat: 'odds' has an improper") as caught:
        bz.compare({"any": bz.Coin("10"), "flat": flat, "fair": bz.Coin("10", bias=0.5)})
    factor = bz.compare(caught.value.finished).bayes_factor("any", "fair")
    assert factor.value == pytest.approx(4 / 6)


@pytest.mark.calibration
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_parallel_compare_equals_serial_compare(backend):
    from contextlib import nullcontext

    from dask.distributed import Client
    from joblib import parallel_config

    models = {"narrow": build_normal_model(), "wide": build_normal_model(scale=3)}
    cluster_options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with (
        Client(**cluster_options) if backend == "dask" else nullcontext(),
        parallel_config(backend),
    ):
        parallel = bz.compare(models, jobs=2)
    serial = bz.compare(models)
    assert parallel.evidences == serial.evidences
    assert np.array_equal(parallel.draws("wide")["mu"], serial.draws("wide")["mu"])


@pytest.mark.parametrize("name", ["draw", "chain"])
def test_variable_named_draw_or_chain_has_evidence_but_draws_raise(name, normal_evidence):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal(name, 0, 0.6) + pm.Normal("mu", 0, 0.8), 1, observed=Y)
    restored = pickle.loads(pickle.dumps(bz.evidence(model)))  # as a parallel worker returns it
    result = bz.compare({"named": restored, "reference": normal_evidence})
    assert matches_log_factor(result.bayes_factor("named", "reference"), 0)
    for call in (lambda: result.loo, result.intervals, result.predict):
        with pytest.raises(bz.InputError, match=f"variable named '{name}'.*rename it"):
            call()
    assert "rename it" in result.loo_table.to_text()


def test_printing_comparison_does_not_sample(normal_evidence):
    def raise_on_sampling():
        raise AssertionError("drawn")

    result = bz.compare(dict.fromkeys("ab", replace(normal_evidence, draws=raise_on_sampling)))
    assert "most probable" in repr(result)
    assert "most probable" in result._repr_html_()
    with pytest.raises(AssertionError, match="drawn"):
        _ = result.loo


def build_t_test_model(has_effect, exponent=1):
    """Return Jeffreys' t-test model, whose prior on the noise is 1/σ^`exponent`."""
    with pm.Model() as model:
        sigma = pm.HalfFlat("sigma")
        pm.Potential("jeffreys", -exponent * pm.math.log(sigma))
        size = pm.Cauchy("size", 0, 0.5**0.5) if has_effect else 0
        pm.Normal("y", size * sigma, sigma, observed=Y)
    return model


def test_shared_improper_prior_cancels_and_evidences_are_not_displayed(tmp_path):
    models = {"effect": build_t_test_model(True), "null": build_t_test_model(False)}
    result = bz.compare(models, improper=["sigma"], potentials="prior", null="null")
    t = stats.ttest_1samp(Y, 0).statistic
    n = len(Y)
    ratio, _ = integrate.quad(
        lambda d: stats.nct.pdf(t, n - 1, d * n**0.5) * stats.cauchy.pdf(d, 0, 0.5**0.5), -3, 8
    )
    assert matches_log_factor(
        result.bayes_factor("effect", "null"), np.log(ratio / stats.t.pdf(t, n - 1))
    )
    value = f"{result.evidences['null'].log_evidence:.1f}"[:4]
    outputs = [repr(result), result.evidence_table.to_text(), repr(result.evidences["null"])]
    assert not any(value in text for text in outputs)
    assert "improper" in result.methods()
    with pytest.raises(bz.InputError, match="computed with improper"):
        bz.compare({"null": result.evidences["null"], "proper": build_normal_model()})


def build_mean_model(build_mean):
    with pm.Model() as model:
        pm.Normal("y", build_mean().sum(), 1, observed=Y)
    return model


@pytest.mark.parametrize(
    ("build_other", "message"),
    [
        (lambda: pm.Flat("nu"), "does not have"),
        (lambda: pm.HalfFlat("mu"), "shape or range"),
        (lambda: pm.Flat("mu", shape=2), "shape or range"),
        (lambda: pm.Normal("mu", 0, 100), "density"),
    ],
)
def test_compare_raises_on_different_improper_priors(build_other, message):
    models = {"a": build_mean_model(lambda: pm.Flat("mu")), "b": build_mean_model(build_other)}
    with pytest.raises(bz.InputError, match=message):
        bz.compare(models, improper=["mu"])


def test_compare_raises_when_improper_priors_differ_in_potential():
    with pytest.raises(bz.InputError, match="density"):
        bz.compare(
            {"a": build_t_test_model(0), "b": build_t_test_model(0, 2)},
            improper="sigma",
            potentials="prior",
        )


def add_separated_logistic():
    pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=np.ones(8))


def add_unused_flat_variable():
    pm.Flat("a")
    pm.Normal("y", pm.Normal("mu"), observed=Y)


def add_flat_log_scale():
    effects = pm.Normal("effects", 0, pm.math.exp(pm.Flat("a")), shape=len(Y))
    pm.Normal("y", effects, 1, observed=Y - 1.6)


@pytest.mark.calibration
@pytest.mark.parametrize(
    "build", [add_separated_logistic, add_unused_flat_variable, add_flat_log_scale]
)
def test_compare_raises_on_improper_posterior(build):
    with pm.Model() as model:
        build()
    with pytest.raises(bz.EvidenceError):
        bz.compare({"a": model, "b": model}, improper=["a"])


def test_log_transformed_normal_model_has_lognormal_evidence(normal_evidence):
    result = bz.compare(
        {"y": normal_evidence, "log": build_normal_model(np.log(Y))}, transforms={"log": np.log}
    )
    expected = compute_exact_log_evidence(np.log(Y)) - np.log(Y).sum()
    assert matches_log_factor(
        result.bayes_factor("log", "y"), expected - compute_exact_log_evidence(Y)
    )
    assert not matches_log_factor(
        result.bayes_factor("log", "y"),
        compute_exact_log_evidence(np.log(Y)) - compute_exact_log_evidence(Y),
    )
    with pm.Model() as direct:
        pm.LogNormal("y", pm.Normal("mu"), 1, observed=Y)
    models = {"direct": direct, "log": result.evidences["log"]}
    assert matches_log_factor(
        bz.compare(models, transforms={"log": np.log}).bayes_factor("log", "direct"), 0
    )
    assert "Jacobian" in result.methods()
    with pytest.raises(bz.InputError, match="one scale"):
        result.predict()


def compute_log_jacobian(function, y=Y, z=None):
    models = {
        "y": UserModel(build_normal_model(y)),
        "z": UserModel(build_normal_model(function(y) if z is None else z)),
    }
    return compute_log_jacobians(models, {"z": function})["z"]


def test_log_jacobians_match_analytic_derivatives():
    proportions = np.array([1e-7, 0.5, 0.5, 0.9999])
    assert compute_log_jacobian(special.logit, proportions) == pytest.approx(
        -np.log(proportions * (1 - proportions)).sum()
    )
    assert compute_log_jacobian(lambda y: 1 / y) == pytest.approx(-2 * np.log(Y).sum())
    assert compute_log_jacobian(np.log1p, np.array([0, 1e9])) == pytest.approx(-np.log1p(1e9))


def test_log_jacobian_excludes_censored_values():
    def build_censored_model(y, limit):
        with pm.Model() as model:
            pm.Censored(
                "y", pm.Normal.dist(pm.Normal("mu")), upper=limit, observed=y.clip(max=limit)
            )
        return UserModel(model)

    models = {"y": build_censored_model(Y, 2), "z": build_censored_model(np.log(Y), np.log(2))}
    assert compute_log_jacobians(models, {"z": np.log})["z"] == pytest.approx(
        -np.log(Y[Y < 2]).sum()
    )


@pytest.mark.parametrize(
    ("function", "z", "message"),
    [
        (np.log, np.log10(Y), "does not give the values"),
        (lambda y: (y - 1.5) ** 2, None, "rise or fall"),
        (np.round, None, "rise or fall"),
        (lambda y: y / y.max(), None, "each value alone"),
    ],
)
def test_log_jacobian_raises_on_invalid_transform(function, z, message):
    with pytest.raises(bz.InputError, match=message):
        compute_log_jacobian(function, z=z)
