"""Comparisons of Bambi models: evidences, draws, predictions and automatic priors."""

import pickle
from contextlib import nullcontext

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.workflow.bambi_priors import list_term_priors
from bayeszoo.inference.workflow.compare.shared_priors import validate_automatic_priors
from bayeszoo.inference.workflow.model_input import as_evidence_model

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(5, 1, 24), "id": np.repeat(list("abcdef"), 4)})
DATA["kind"] = np.tile(list("pqr"), 8)
DATA["y"] = 0.5 * DATA["x"] + np.repeat(RNG.normal(size=6), 4) + RNG.normal(size=24)
DATA["hit"] = (DATA["y"] > 2.5).astype(int)


def build_normal_prior(sigma):
    return bmb.Prior("Normal", mu=0, sigma=sigma)


def build_mixed_model(formula, **priors):
    priors |= {
        "Intercept": build_normal_prior(5),
        "1|id": build_normal_prior(bmb.Prior("HalfNormal", sigma=1)),
    }
    return bmb.Model(formula, DATA, priors=priors | {"sigma": bmb.Prior("HalfNormal", sigma=2)})


def compute_reference_log_evidence(slope):
    """Return the log evidence by quadrature over the two scales, given which y is normal."""
    x = DATA["x"] - DATA["x"].mean()
    is_same_group = np.equal.outer(DATA["id"].to_numpy(), DATA["id"].to_numpy())
    log_scale_axes = np.linspace(-9, 2, 111), np.linspace(-1.5, 1.5, 41)
    tau, sigma = (np.exp(grid).ravel() for grid in np.meshgrid(*log_scale_axes))
    cov = 25 + slope**2 * np.outer(x, x) + np.multiply.outer(tau**2, is_same_group)
    cov += np.multiply.outer(sigma**2, np.eye(24))
    y = DATA["y"].to_numpy()
    deviance = np.linalg.solve(cov, y) @ y + np.linalg.slogdet(2 * np.pi * cov).logabsdet
    log_prior = stats.halfnorm.logpdf(tau) + stats.halfnorm.logpdf(sigma, scale=2)
    return special.logsumexp(log_prior + np.log(tau * sigma) - deviance / 2) + np.log(0.1 * 0.075)


@pytest.fixture(scope="module")
def comparison():
    models = {
        "x": build_mixed_model("y ~ x + (1|id)", x=build_normal_prior(1)),
        "null": build_mixed_model("y ~ 1 + (1|id)"),
    }
    return bz.compare(models, null="null")


def test_mixed_model_evidences_match_quadrature(comparison):
    for name, slope in {"x": 1, "null": 0}.items():
        estimate = comparison.evidences[name]
        assert (
            abs(estimate.log_evidence - compute_reference_log_evidence(slope))
            < 4 * estimate.error + 2e-4
        )
    assert abs(comparison.evidences["x"].log_evidence - compute_reference_log_evidence(2)) > 0.1
    assert "y ~ x + (1|id) (gaussian family, identity link for mu, the" in comparison.methods()
    assert f"Bambi {bmb.__version__}" in comparison.methods()
    assert bz.compare(pickle.loads(pickle.dumps(comparison.evidences))).best == comparison.best


def test_evidence_draws_give_same_fitted_means_in_bambi(comparison):
    idata = comparison.evidences["x"].draws()
    build_mixed_model("y ~ x + (1|id)", x=build_normal_prior(1)).predict(idata)
    fitted = idata["posterior"]["mu"].mean(["chain", "draw"]).to_numpy()
    assert fitted == pytest.approx(comparison.predict_with("x"))
    assert fitted.mean() == pytest.approx(DATA["y"].mean(), abs=0.1)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + kind + (kind|id)", "gaussian"),
        ("kind ~ x + id", "categorical"),
        (bmb.Formula("y ~ x * kind", "sigma ~ x + (1|id)"), "t"),
    ],
)
def test_to_graph_inverts_bambi_postprocessing(formula, family):
    """Prior draws are passed through the postprocessing step of Bambi's `fit`."""
    import pymc as pm
    import xarray as xr

    model = bmb.Model(formula, DATA, family=family)
    wrapped = as_evidence_model(model)
    with pm.Model(model=None), pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytensor.config.mode", "FAST_COMPILE")
        names = [rv.name for rv in wrapped.pymc.unobserved_RVs]
        graph_draws = pm.sample_prior_predictive(3, wrapped.pymc, names, 0)["prior"].to_dataset()
    bambi_draws = model.backend._clean_results(
        xr.DataTree.from_dict({"posterior": graph_draws}), True, False
    )
    assert not np.allclose(bambi_draws["posterior"]["Intercept"], graph_draws["Intercept"])
    restored_draws = wrapped.to_graph_variables(bambi_draws)["posterior"]
    for rv in wrapped.pymc.free_RVs:
        assert restored_draws[rv.name].to_numpy() == pytest.approx(graph_draws[rv.name].to_numpy())


@pytest.mark.calibration
def test_evidence_accepts_bambi_fit_without_notes():
    model = build_mixed_model("y ~ x + (1|id)", x=build_normal_prior(1))
    estimate = bz.evidence(
        model, model.fit(500, chains=2, cores=1, random_seed=0, target_accept=0.99)
    )
    assert not [note for note in estimate.notes if "diverged" not in note]
    assert (
        abs(estimate.log_evidence - compute_reference_log_evidence(1)) < 4 * estimate.error + 2e-4
    )


def validate_priors(*models):
    validate_automatic_priors(
        {f"m{index}": as_evidence_model(model) for index, model in enumerate(models)}
    )


def build_model(formula, late_priors=None, **options):
    """Return a Bambi model of `DATA`, with `late_priors` set after construction."""
    model = bmb.Model(formula, DATA, **options)
    if late_priors:
        model.set_priors(late_priors)
    return model


def test_priors_suggested_by_automatic_prior_error_pass_validation():
    with pytest.raises(bz.InputError, match=r"'x', '1\|id', which is in 'b' and is under") as error:
        bz.compare({"a": build_model("y ~ kind"), "b": build_model("y ~ kind + x + (1|id)")})
    line = str(error.value).splitlines()[1].strip().removeprefix("priors=")
    priors = eval(line, {"bmb": bmb, "SCALE": 0.5})
    validate_priors(build_model("y ~ kind"), build_model("y ~ kind + x + (1|id)", priors=priors))


SIGMA = {"sigma": bmb.Prior("HalfNormal", sigma=1)}


@pytest.mark.parametrize(
    ("build_pair", "term"),
    [
        (lambda: [build_model("y ~ 1", SIGMA), build_model("y ~ x", SIGMA)], "'x'"),
        (lambda: [build_model("y ~ x", SIGMA), build_model("y ~ x + (1|id)", SIGMA)], r"'1\|id'"),
        (
            lambda: [build_model("y ~ 1"), build_model("y ~ x", {"x": build_normal_prior(1)})],
            "'Intercept'.*differs",
        ),
        (lambda: [build_model("y ~ 1"), build_model(bmb.Formula("y ~ 1", "sigma ~ x"))], "'sigma'"),
        (
            lambda: [
                build_model(formula, family="bernoulli") for formula in ("hit ~ 1", "hit ~ kind")
            ],
            "'kind'",
        ),
        (
            lambda: [build_model("y ~ 1"), bz.LinearRegression(DATA[["x"]], DATA["y"])],
            "'Intercept'",
        ),
    ],
)
def test_validation_raises_on_unshared_automatic_priors(build_pair, term):
    with pytest.raises(bz.InputError, match=f"automatic prior sits on {term}"):
        validate_priors(*build_pair())


def test_hint_for_hsgp_term_replaces_its_automatic_priors():
    smooth = "hsgp(x, m=5, c=1.5)"
    hint = list_term_priors(build_model(f"y ~ {smooth}"))[smooth].hint
    priors = eval(f"{{{hint}}}", {"bmb": bmb, "SCALE": 0.5, "LENGTH": 2})
    assert list_term_priors(build_model(f"y ~ {smooth}", priors=priors))[smooth].hint is None


def test_aliased_model_has_no_per_row_quantities():
    aliased = build_model("y ~ x")
    aliased.set_alias({"mu": "level", "x": "slope"})
    assert set(as_evidence_model(aliased).get_quantities()) == {"Intercept", "slope", "sigma"}


@pytest.mark.parametrize("kind", ["truncated", "constrained"])
def test_predict_raises_for_truncated_or_constrained_response(kind):
    wrapped = as_evidence_model(build_model(f"{kind}(y, -5) ~ x"))
    with pytest.raises(bz.InputError, match=f"for a {kind} gaussian one"):
        wrapped.predict({name: np.ones(2) for name in wrapped.layout.shapes}, DATA)


@pytest.mark.calibration
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_parallel_compare_retains_bambi_evidences_after_error(backend, comparison):
    from dask.distributed import Client

    models = {
        "x": build_mixed_model("y ~ x + (1|id)", x=build_normal_prior(1)),
        "null": build_mixed_model("y ~ 1 + (1|id)"),
    }
    models["flat"] = build_mixed_model("y ~ x + (1|id)", x=bmb.Prior("Flat"))
    cluster_options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with (
        Client(**cluster_options) if backend == "dask" else nullcontext(),
        parallel_config(backend),
        pytest.raises(bz.EvidenceError, match="flat: 'x' has an improper") as caught,
    ):
        bz.compare(models, jobs=2)
    recovered = bz.compare(caught.value.finished)
    assert recovered.evidences == comparison.evidences
    assert recovered.predict(DATA[:3]) == pytest.approx(comparison.predict(DATA[:3]))


def test_validation_accepts_explicit_or_shared_priors():
    validate_priors(build_model("y ~ x"), build_model("y ~ x", family="t"))
    validate_priors(
        build_model("y ~ 1", SIGMA),
        build_model("y ~ x", SIGMA, priors={"x": build_normal_prior(1)}),
    )
    late_priors = {"Intercept": build_normal_prior(2)}
    validate_priors(
        build_model("hit ~ 1", late_priors, family="bernoulli"),
        build_model(
            "hit ~ kind", late_priors, family="bernoulli", priors={"kind": build_normal_prior(1)}
        ),
    )


def test_predictions_for_new_rows_equal_those_for_same_training_rows(comparison):
    assert comparison.predict_with("x", DATA[3:6]) == pytest.approx(
        comparison.predict_with("x")[3:6]
    )


@pytest.mark.calibration
def test_intervals_for_new_rows_match_those_for_training_rows(comparison):
    training_intervals, new_intervals = (
        comparison.predict_intervals(rows, of="mean") for rows in (None, DATA)
    )
    assert new_intervals.to_numpy() == pytest.approx(training_intervals.to_numpy())
    training_intervals, new_intervals = (
        comparison.predict_intervals(rows) for rows in (None, DATA)
    )
    max_sd = (training_intervals["high"] - training_intervals["low"]).max() / 3.92
    error = max_sd * 2.67 * (2 / 4000) ** 0.5  # of the difference of two 2.5% quantiles
    assert abs(new_intervals - training_intervals).to_numpy().max() < 4 * error
    assert comparison.intervals().loc["x", "included"] == comparison.probabilities["x"]


@pytest.mark.calibration
def test_hypothesis_uses_bambi_parameterization(comparison):
    estimate = bz.hypothesis(comparison.evidences["x"], "x = 0")
    assert (
        abs(estimate.log - (compute_reference_log_evidence(0) - compute_reference_log_evidence(1)))
        < 4 * estimate.error + 2e-4
    )
    # Bambi's intercept is at x = 0. The graph's is at the mean of x, and is almost surely positive.
    is_negative = comparison.evidences["x"].draws()["posterior"]["Intercept"] < 0
    estimate = bz.hypothesis(comparison.evidences["x"], "Intercept < 0")
    assert abs(estimate.value / 2 - is_negative.mean()) < 4 * np.hypot(
        0.5 / 1000**0.5, estimate.error
    )


def test_hypothesis_raises_on_term_with_automatic_prior():
    with pytest.raises(bz.InputError, match="automatic prior sits on 'kind', which is under test"):
        bz.hypothesis(build_model("y ~ kind"), "kind[q] = 0")
