"""LOO, comparison, prediction and the ELBO on PyMC models whose densities need care."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.workflow.compare.same_data import validate_same_data
from bayeszoo.inference.workflow.loo import compute_loo
from bayeszoo.inference.workflow.model_input import as_evidence_model
from bayeszoo.inference.workflow.user_model import as_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
Y = np.array([0, 0.4, 1.3, 0, 2.0])
LIMITS = np.array([9, 0.4, 9, 9, 2])
RING = np.roll(np.eye(4), 1, axis=0) + np.roll(np.eye(4), -1, axis=0)


def build_model(add_variables):
    with pm.Model() as model:
        add_variables()
    return model


def add_tobit(lower=0, upper=None, y=Y):
    pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 1), lower, upper, observed=y)


def test_pointwise_likelihood_uses_the_draws_and_the_corrected_densities():
    def add_variables():
        add_tobit()
        mu = pm.modelcontext(None)["mu"]
        pm.LogitNormal("share", mu, 1, observed=[0.3])
        pm.CAR("field", mu * np.ones(4), RING, 0.5, 1, observed=Y[:4])

    mu = np.array([-0.5, 1.5])[:, None]
    field = stats.multivariate_normal(cov=np.linalg.inv(2 * np.eye(4) - RING / 2))
    expected = [
        np.where(Y > 0, stats.norm.logpdf(Y, mu), stats.norm.logcdf(-mu)),
        stats.johnsonsb.logpdf(0.3, -mu, 1),
        field.logpdf(Y[:4] - mu),
    ]
    result = as_model(build_model(add_variables)).compute_log_likelihood(
        {"mu": mu[:, 0]}, np.arange(7)
    )
    np.testing.assert_allclose(result, np.column_stack(expected))


def add_custom_tobit():
    def logp(y, mu):
        latent = pm.Normal.dist(mu)
        return pt.switch(y <= 0, pm.logcdf(latent, 0), pm.logp(latent, y))

    pm.CustomDist("y", pm.Normal("mu"), logp=logp, observed=Y)


# Models of the same values, by which of those values have a probability.
MEASURES = {
    "none": [
        lambda: pm.Normal("y", pm.Normal("mu"), observed=Y),
        lambda: pm.Exponential("y", observed=Y),
        lambda: add_tobit(lower=-1),
        lambda: pm.CustomDist("y", dist=lambda size: 1e-6 * pm.Normal.dist(size=size), observed=Y),
    ],
    "zeros": [
        add_tobit,
        add_custom_tobit,
        lambda: pm.HurdleGamma("y", 0.5, 2, 1, observed=Y),
        # The probability of a zero equals the density beside it, so nothing jumps.
        lambda: pm.HurdleGamma("y", 0.5, 1, 1, observed=Y),
    ],
    "two others": [
        lambda: add_tobit(None, LIMITS),
        lambda: pm.Censored("y", pm.Exponential.dist(1), None, LIMITS, observed=Y),
    ],
}


def test_comparing_probability_mass_with_density_raises():
    kinds = {
        k: [as_model(build_model(add_variables)) for add_variables in bodies]
        for k, bodies in MEASURES.items()
    }
    for models in kinds.values():
        assert validate_same_data(dict(enumerate(models)), allow_unobserved=False)
    for other in ("none", "two others"):
        with pytest.raises(bz.InputError, match="probability to values"):
            validate_same_data({"a": kinds["zeros"][0], "b": kinds[other][0]}, False)


def test_float_counts_are_comparable_and_simplex_density_is_not():
    def build_models(*bodies):
        return {
            index: as_model(build_model(add_variables))
            for index, add_variables in enumerate(bodies)
        }

    geometric = pm.Geometric.dist(0.5)
    counts = build_models(
        lambda: pm.Truncated("y", geometric, upper=9, observed=[1, 3]),
        lambda: pm.Poisson("y", 1, observed=[1, 3]),
    )
    assert validate_same_data(counts, False)
    proportions = build_models(
        lambda: pm.Dirichlet("y", [1, 1], observed=[0.3, 0.7]),
        lambda: pm.Normal("y", observed=[0.3, 0.7]),
    )
    with pytest.raises(bz.InputError, match="probability to values"):
        validate_same_data(proportions, False)


def add_line(x=(0, 1, 2)):
    x = pm.Data("x", np.array(x))
    pm.Normal("y", pm.Normal("b", 0, 5) * x, 0.5, observed=pm.Data("seen", [0.1, 2.9, 6.2]))


def test_wrapped_model_ignores_later_set_data():
    model, draws = build_model(add_line), {"b": np.array([3.0])}
    wrapped = as_model(model)
    pm.set_data({"x": [5, 5], "seen": [0.0, 0]}, model=model)
    with model:
        pm.Normal("later", observed=1.0)
    np.testing.assert_allclose(wrapped.predict(draws), [0, 3, 6])
    expected = stats.norm.logpdf([0.1, 2.9, 6.2], [0, 3, 6], 0.5)
    np.testing.assert_allclose(
        wrapped.compute_log_likelihood(draws, np.arange(wrapped.n))[0], expected
    )
    assert as_evidence_model(wrapped).n == 3 != len(wrapped.pymc["seen"].get_value())


def test_concurrent_calls_restore_warning_filters_and_pytensor_flags(request):
    def get_global_settings():
        return list(warnings.filters), pytensor.config.mode, pytensor.config.cxx

    def evaluate_model(model):
        return model.n, list(model.predict({"b": np.array([3.0])}))

    first, *models = (as_model(build_model(add_line)) for _ in range(9))
    expected, before, interval = (
        evaluate_model(first),
        get_global_settings(),
        sys.getswitchinterval(),
    )
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(evaluate_model, models)) == [expected] * 8
    assert get_global_settings() == before


def test_new_values_of_an_integer_are_not_truncated():
    result = as_model(build_model(add_line)).predict({"b": np.array([3.0])}, {"x": [0.5, 1.5]})
    np.testing.assert_allclose(result, [1.5, 4.5])


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ({"group": [0.5]}, "whole numbers"),
        ({"group": [0, 2]}, "out of bounds"),
        ({"group": [0, 1, 1]}, "cannot predict these rows"),
        ({"group": [[0]]}, "1 dimensions"),
        ({"group": ["a"]}, "needs numbers"),
    ],
)
def test_predict_with_invalid_new_data_raises(new, reason):
    def add_variables():
        probability = pm.Beta("p", 1, 1, shape=2)[pm.Data("group", np.array([0, 1]))]
        pm.Binomial("y", pm.Data("trials", np.array([3, 4])), probability, observed=[1, 2])

    with pytest.raises(bz.InputError, match=reason):
        as_model(build_model(add_variables)).predict({"p": np.array([[0.2, 0.6]])}, new)


def test_a_prediction_is_nan_only_for_a_missing_predictor():
    def add_variables():
        pm.Normal("y", pm.Normal("b") * pt.sqrt(pm.Data("x", [1.0, 4])), observed=[1.0, 2])

    model, draws = as_model(build_model(add_variables)), {"b": np.ones(1)}
    np.testing.assert_allclose(model.predict(draws, {"x": [9, np.nan]}), [3, np.nan])
    with pytest.raises(bz.InputError, match="NaN for 1 of the 2"):
        model.predict(draws, {"x": [9, -1]})


def test_categories_are_predicted_by_their_probabilities():
    def add_variables():
        eta = pm.Normal("b") * pm.Data("x", [0.0, 1, 2])
        pm.OrderedLogistic("y", eta, np.array([0.0, 1]), observed=[0, 1, 2])

    result = as_model(build_model(add_variables)).predict({"b": np.ones(1)}, {"x": [0.5, 3]})
    below = stats.logistic.cdf([-np.inf, 0, 1, np.inf], [[0.5], [3]])
    np.testing.assert_allclose(result, np.diff(below))


def test_predict_with_missing_observations_raises():
    model = build_model(
        lambda: pm.Normal("y", pm.Data("x", [0.0, 1]), observed=np.array([0, np.nan]))
    )
    with pytest.raises(bz.InputError, match="'y' has missing entries"):
        as_model(model).predict({"y_unobserved": np.zeros((1, 1))}, {"x": [2.0, 3]})


def test_constant_likelihood_row_does_not_change_other_pareto_k():
    model = as_model(build_model(lambda: add_line((0, 1, 20))))
    draws = {"b": np.random.default_rng(0).normal(0.3, 0.025, (2, 500))}
    every, varied = (compute_loo(model, draws, np.arange(first, 3)) for first in (0, 1))
    np.testing.assert_allclose(every.pareto_k, [0, *varied.pareto_k])
    np.testing.assert_allclose(every.elpd_i, [stats.norm.logpdf(0.1, 0, 0.5), *varied.elpd_i])
    assert every.pareto_k[2] > 0.5


def test_pointwise_likelihood_of_partly_missing_joint_raises():
    def add_variables():
        pm.MvNormal("y", np.zeros(2), np.eye(2), observed=np.array([[0, np.nan], [1, 2]]))

    with pytest.raises(bz.InputError, match="does not split"):
        as_model(build_model(add_variables)).compute_log_likelihood(
            {"y_unobserved": np.zeros((1, 1))}, np.arange(1)
        )


@pytest.mark.calibration
def test_elbo_has_the_constant_of_a_car():
    def add_variables():
        pm.Normal("y", pm.CAR("field", np.zeros(4), RING, 0.5, 1), 1, observed=Y[:4])

    covariance = np.linalg.inv(2 * np.eye(4) - RING / 2) + np.eye(4)
    truth = stats.multivariate_normal(cov=covariance).logpdf(Y[:4])
    # The posterior is Gaussian, so Laplace's approximation is exact.
    assert bz.fit(build_model(add_variables), method="laplace").elbo == pytest.approx(
        truth, abs=1e-6
    )


def test_compare_assigns_potential_roles_to_each_model():
    models = {
        "a": build_model(lambda: pm.Potential("first", pt.as_tensor(-1.0))),
        "b": build_model(lambda: pm.Potential("second", pt.as_tensor(-3.0))),
    }
    roles = {"first": "likelihood", "second": "likelihood"}
    assert bz.compare(models, potentials=roles).bayes_factor("a", "b").log == 2
    with pytest.raises(bz.InputError, match="third"):
        bz.compare(models, potentials=roles | {"third": "prior"})


@pytest.mark.calibration
def test_observed_deterministic_evidence_includes_jacobian(assert_right):
    def add_variables():
        pm.Deterministic("y", pt.exp(pm.Normal.dist(pm.Normal("mu"), 1, shape=5)))

    model = pm.observe(build_model(add_variables), {"y": np.exp(Y)})
    lognormal = build_model(lambda: pm.LogNormal("y", pm.Normal("mu"), 1, observed=np.exp(Y)))
    result = bz.compare({"derived": model, "plain": lognormal})
    normal = stats.multivariate_normal(cov=np.eye(5) + 1).logpdf(Y)
    assert_right(result.evidences["derived"], normal - Y.sum(), naive=normal)
    assert np.ptp(result.loo["elpd"]) < 0.2
    assert result.predict().shape == (5,)
