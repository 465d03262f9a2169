"""`GraphEstimator`: its result, its arguments, and the draws that a caller supplies."""

import logging
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats
from xarray import Dataset, DataTree

from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.general.bridge import budget
from bayeszoo.inference.general.estimator import GraphEstimator, estimate_evidence

Y = np.array([[0.3, 2.1], [-0.4, 1.2], [1.1, 2.9], [0.2, 1.7]])
MEAN = Y.sum(axis=0) / 4.25
VARIANCE = 1 / 4.25
LOG_EVIDENCE = stats.multivariate_normal(cov=np.eye(4) + 4).logpdf(Y.T).sum()
ACCURACY = stats.norm.logpdf(Y, MEAN).sum() - Y.size * VARIANCE / 2


def compute_laplace_evidence(centre, variance):
    """Return the log evidence for a Gaussian posterior, which is exact at MEAN and VARIANCE."""
    joint = stats.norm.logpdf(Y, centre).sum() + stats.norm.logpdf(centre, 0, 2).sum()
    return joint - stats.norm.logpdf(centre, centre, np.sqrt(variance)).sum()


LAPLACE_EVIDENCE_AT_MLE = compute_laplace_evidence(Y.mean(axis=0), 1 / len(Y))


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"group": ["a", "b"], "row": range(4)}) as normal_model:
        mu = pm.Normal("mu", 0, pm.Data("width", 2.0), dims="group")
        pm.Normal("y", mu, 1, observed=pm.Data("values", Y), dims=("row", "group"))
    return normal_model


@pytest.fixture(scope="module")
def estimator(model):
    return GraphEstimator(model, only_bridge=True)


@pytest.fixture(scope="module", params=["automatic", "bridge"])
def any_estimator(request, model, estimator):
    return estimator if request.param == "bridge" else GraphEstimator(model)


def build_idata(mu, **groups):
    tree = {"posterior": {"mu": (("chain", "draw", "group"), mu)}, **groups}
    return DataTree.from_dict({name: Dataset(group) for name, group in tree.items()})


def sample_exact_posterior(draws=500):
    return np.random.default_rng(0).normal(MEAN, np.sqrt(VARIANCE), (2, draws, 2))


def test_evidence_and_accuracy_match_closed_form_with_data_containers(estimator, assert_right):
    result = estimator.estimate_evidence()
    assert_right(result, LOG_EVIDENCE, naive=ACCURACY)
    assert result.error < 0.001
    assert abs(result.accuracy - ACCURACY) < 4 * result.accuracy_error < 0.05
    assert result.notes == ()


@pytest.mark.calibration
def test_bridge_standard_errors_are_calibrated_over_seeds(estimator):
    results = [estimator.estimate_evidence(seed=seed) for seed in range(30)]
    low, high = stats.chi2.ppf([1e-4, 1 - 1e-4], len(results))
    assert (
        low
        < sum(((result.log_evidence - LOG_EVIDENCE) / result.error) ** 2 for result in results)
        < high
    )
    assert (
        low
        < sum(((result.accuracy - ACCURACY) / result.accuracy_error) ** 2 for result in results)
        < high
    )


def test_estimate_is_silent_reproducible_and_does_not_modify_arguments(model, capfd, caplog):
    idata = build_idata(sample_exact_posterior())
    generator = model["mu"].owner.inputs[0]

    def get_model_state():
        state = generator.get_value().bit_generator.state
        return list(model.named_vars), dict(model.rvs_to_transforms), state

    before = get_model_state()
    copy = idata.copy(deep=True)
    with caplog.at_level(logging.INFO), warnings.catch_warnings(action="error"):
        result = estimate_evidence(model, idata, seed=3)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert get_model_state() == before
    assert idata.identical(copy)
    assert result == estimate_evidence(model, idata, seed=3)
    assert result != estimate_evidence(model, idata, seed=4)


@pytest.mark.filterwarnings("error::UserWarning")
def test_returned_draws_match_posterior_and_are_accepted_by_pymc(model, any_estimator):
    draws = any_estimator.estimate_evidence().draws()
    mu = draws["posterior"]["mu"]
    assert mu.dims == ("chain", "draw", "group")
    assert list(mu["group"].values) == ["a", "b"]
    assert (
        abs(mu.mean(["chain", "draw"]) - MEAN) < 4 * np.sqrt(VARIANCE / (mu[..., 0].size / 2))
    ).all()
    pm.compute_log_likelihood(draws, model=model, progressbar=False)
    expected = stats.norm.logpdf(Y, mu.to_numpy()[:, :, None])
    np.testing.assert_allclose(draws["log_likelihood"]["y"], expected)
    predictive = pm.sample_posterior_predictive(draws, model=model, progressbar=False)
    assert predictive["posterior_predictive"]["y"].shape == expected.shape


def test_target_error_is_met_or_raises_with_the_estimate(estimator, assert_right, monkeypatch):
    target_error = estimator.estimate_evidence().error / 3
    result = estimator.estimate_evidence(target_error=target_error)
    assert result.error <= target_error
    assert_right(result, LOG_EVIDENCE, naive=LAPLACE_EVIDENCE_AT_MLE)
    monkeypatch.setattr(budget, "MAX_MULTIPLIER", 4)
    with pytest.raises(EvidenceError, match="larger target_error") as raised:
        estimator.estimate_evidence(target_error=1e-9)
    assert raised.value.estimate == pytest.approx(LOG_EVIDENCE, abs=4 * 3 * target_error)


@pytest.mark.calibration
@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_draws_from_pm_sample_give_correct_evidence_without_notes(
    model, estimator, assert_right, sampler
):
    idata = pm.sample(
        500, chains=2, cores=1, model=model, nuts_sampler=sampler, random_seed=0, progressbar=False
    )
    result = estimator.estimate_evidence(idata)
    assert_right(result, LOG_EVIDENCE, naive=ACCURACY)
    assert result.notes == ()


@pytest.mark.parametrize(
    ("corrupt_draws", "note"),
    [
        (lambda mu: mu[:, :5], "sampled anew"),
        (lambda mu: mu[:, :0], "sampled anew"),
        (lambda mu: np.where(mu > 2.3, np.nan, mu), "NaN"),
        (lambda mu: mu * np.nan, "sampled anew"),
        (lambda mu: mu * 0 + 1, "'mu' do not follow"),
        (lambda mu: mu + np.array([0, 3])[:, None, None], "'mu' do not follow"),
        (lambda mu: mu.cumsum(axis=1), "'mu' do not follow"),
        (lambda mu: mu * 0.1 + 40, "'mu' do not follow"),
    ],
    ids=["few", "none", "some NaN", "all NaN", "stuck", "apart", "drifting", "other model"],
)
def test_corrupt_supplied_draws_add_a_note_and_do_not_bias_evidence(
    any_estimator, assert_right, corrupt_draws, note
):
    draws = corrupt_draws(sample_exact_posterior())
    result = any_estimator.estimate_evidence(build_idata(draws))
    finite_draws = draws[~np.isnan(draws).any(axis=-1)]
    has_variance = len(np.unique(finite_draws)) > 1
    naive = (
        compute_laplace_evidence(finite_draws.mean(0), finite_draws.var(0))
        if has_variance
        else LAPLACE_EVIDENCE_AT_MLE
    )
    assert_right(result, LOG_EVIDENCE, naive)
    assert note in " ".join(result.notes)


def test_supplied_draws_of_other_data_or_variables_raise(estimator):
    observed = {"y": (("row", "group"), Y + 0.01)}
    with pytest.raises(EvidenceError, match="other data for 'y'"):
        estimator.estimate_evidence(build_idata(sample_exact_posterior(), observed_data=observed))
    with pytest.raises(EvidenceError, match="other data for 'width'"):
        estimator.estimate_evidence(
            build_idata(sample_exact_posterior(), constant_data={"width": ((), 3.0)})
        )
    with pytest.raises(EvidenceError, match="'mu' has the shape"):
        estimator.estimate_evidence(build_idata(sample_exact_posterior()[..., :1]))
    renamed = build_idata(sample_exact_posterior())["posterior"].to_dataset().rename(mu="nu")
    with pytest.raises(EvidenceError, match="no draws of 'mu'"):
        estimator.estimate_evidence(DataTree.from_dict({"posterior": renamed}))


@pytest.mark.parametrize(
    "options",
    [
        {"model": "model"},
        {"model": pm.Model()},
        {"idata": {"mu": [1.0]}},
        {"idata": DataTree()},
        {"seed": -1},
        {"seed": 1.5},
        {"target_error": 0},
        {"target_error": np.nan},
        {"target_error": "small"},
        {"potentials": "both"},
        {"potentials": {"absent": "prior"}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_invalid_argument_raises_input_error_naming_it(model, options):
    with pytest.raises(InputError, match=next(iter(options))):
        estimate_evidence(**{"model": model, **options})


def test_model_without_free_variables_has_exact_evidence():
    with pm.Model() as fair:
        pm.Bernoulli("y", 0.5, observed=pm.Data("tosses", [1, 0, 1]))
    result = estimate_evidence(fair)
    assert result.log_evidence == result.accuracy == pytest.approx(3 * np.log(0.5))
    assert result.error == 0
    assert not result.draws()["posterior"].data_vars
    pm.set_data({"tosses": [1, 0, 2]}, model=fair)
    with pytest.raises(EvidenceError, match="'y' has a value outside its support"):
        estimate_evidence(fair)


def test_evidence_is_correct_with_unusual_names_vague_prior_and_large_units(assert_right):
    y = np.array([1.2, -2.0, 0.3, 0.9])
    unit = 1e7
    with pm.Model() as model:
        pm.Normal("poly(x, 2)", 0, pm.InverseGamma("1|g", 0.001, 0.001) ** 0.5, observed=y)
        pm.ZeroSumNormal("half", unit, shape=3)
    truth = stats.multivariate_t(shape=np.eye(4), df=0.002).logpdf(y)
    assert_right(estimate_evidence(model), truth, naive=truth + np.log(unit))


@pytest.mark.calibration
def test_float32_model_has_correct_evidence_and_keeps_floatx(assert_right):
    y = np.array([1.25, -2.0, 0.5, 0.75])
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as model:
            pm.Categorical("k", pm.Dirichlet("p", np.ones(3)), observed=[0, 1, 1])
            tau = pm.Gamma("tau", 2, 2)
            pm.Normal("y", pm.Normal("mu", 0, tau=tau), tau=tau, observed=pm.Data("values", y))
        result = estimate_evidence(model)
        assert pytensor.config.floatX == "float32"
    truth = stats.multivariate_t(shape=np.eye(4) + 1, df=4).logpdf(y)
    assert_right(result, truth - np.log(30), naive=truth)


def test_centred_funnel_evidence_is_correct_from_divergent_chains(assert_right):
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as schools:
        tau = pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("theta", 0, tau, shape=8), errors, observed=y)
    grid, step = np.linspace(-20, 8, 5601, retstep=True)
    scales = np.exp(grid)
    log_masses = stats.norm.logpdf(y, 0, np.hypot(scales[:, None], errors)).sum(axis=1)
    log_masses += stats.halfcauchy.logpdf(scales, scale=5) + grid + np.log(step)
    # Exact draws, except at tau <= 1, the funnel region that a divergent chain never enters.
    rng = np.random.default_rng(0)
    reached = scales > 1
    taus = rng.choice(
        scales, (2, 500, 1), p=special.softmax(np.where(reached, log_masses, -np.inf))
    )
    pooling = taus**2 / (taus**2 + errors**2)
    posterior = {
        "tau": (("chain", "draw"), taus[..., 0]),
        "theta": (("chain", "draw", "school"), rng.normal(pooling * y, errors * np.sqrt(pooling))),
    }
    statistics = {"diverging": (("chain", "draw"), taus[..., 0] < 1.2)}
    groups = {"posterior": Dataset(posterior), "sample_stats": Dataset(statistics)}
    result = estimate_evidence(schools, DataTree.from_dict(groups))
    assert_right(
        result, special.logsumexp(log_masses), naive=special.logsumexp(log_masses[reached])
    )
    assert "diverged" in " ".join(result.notes)


@pytest.mark.calibration
@pytest.mark.parametrize(("size", "max_rmse"), [(3, 0.005), (20, 0.005), (100, 0.02)])
def test_regression_standard_errors_are_calibrated(size, max_rmse):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(40 + 3 * size, size - 1)) + rng.normal(size=(40 + 3 * size, 1))
    y = x @ rng.normal(size=size - 1) + rng.normal(size=len(x))
    with pm.Model() as regression:
        sigma = pm.InverseGamma("variance", 3, 2) ** 0.5
        pm.Normal("y", x @ pm.Normal("beta", 0, sigma, shape=size - 1), sigma, observed=y)
    truth = stats.multivariate_t(shape=2 / 3 * (np.eye(len(x)) + x @ x.T), df=6).logpdf(y)
    estimator = GraphEstimator(regression)
    results = [estimator.estimate_evidence(seed=seed) for seed in range(20)]
    residuals, errors = np.transpose(
        [(result.log_evidence - truth, result.error) for result in results]
    )
    low, high = stats.chi2.ppf([1e-4, 1 - 1e-4], len(results))
    assert low < ((residuals / errors) ** 2).sum() < high
    assert np.sqrt((residuals**2).mean()) < max_rmse
