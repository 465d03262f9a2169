"""Every univariate PyMC distribution, also truncated and censored, against SciPy and its draws.

The densities are evaluated with NumPy, without compilation. For each distribution, one model with
all its variants also runs through the evidence estimator. A variant that cannot be built fails,
unless `UNSUPPORTED` lists it.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate

from bayeszoo.inference.errors import EvidenceError, InputError
from bayeszoo.inference.general.estimator import estimate_evidence
from bayeszoo.inference.general.space.coordinates import Space
from bayeszoo.inference.general.space.density import build_log_terms
from bayeszoo.inference.general.validation.agreement import find_disagreement
from bayeszoo.inference.general.validation.model_structure import validate_model_structure
from bayeszoo.inference.general.validation.rounding import perturb_log_arguments
from bayeszoo.inference.pymc_compat.graphs import build_batch_interpreter, build_interpreter
from bayeszoo.inference.pymc_compat.terms import (
    build_log_densities,
    create_bindings,
    create_placeholder,
)
from bayeszoo.inference.workflow.user_model import as_model
from distributions import SCALAR_CASES

pytestmark = pytest.mark.filterwarnings("ignore")


class Limitation(NamedTuple):
    """The `wrappers` that PyMC cannot apply to a distribution, and the error that it raises."""

    wrappers: tuple[str, ...]
    error_type: type[Exception]
    message: str


WRAPPERS = ("Truncated", "Censored")
NO_LOGCDF = Limitation(WRAPPERS, NotImplementedError, "LogCDF method not implemented")
SCALAR_LOGCDF = Limitation(WRAPPERS, TypeError, "logcdf expects a scalar value")
NO_TRUNCATION = Limitation(("Truncated",), NotImplementedError, "Truncation not implemented")
UNSUPPORTED = {
    "AsymmetricLaplace": NO_LOGCDF,
    "HalfStudentT": NO_LOGCDF,
    "Interpolated": NO_LOGCDF,
    "Rice": NO_LOGCDF,
    "SkewNormal": NO_LOGCDF,
    "VonMises": NO_LOGCDF,
    "BetaBinomial": SCALAR_LOGCDF,
    "HyperGeometric": SCALAR_LOGCDF,
    "HurdleGamma": NO_TRUNCATION,
    "HurdleLogNormal": NO_TRUNCATION,
    "HurdleNegativeBinomial": NO_TRUNCATION,
    "HurdlePoisson": NO_TRUNCATION,
    "Mixture": NO_TRUNCATION,
    "NormalMixture": NO_TRUNCATION,
    "ZeroInflatedBinomial": NO_TRUNCATION,
    "ZeroInflatedNegativeBinomial": NO_TRUNCATION,
    "ZeroInflatedPoisson": NO_TRUNCATION,
}
# Continuous distributions with a point mass at zero.
HAS_POINT_MASS = {"Mixture", "HurdleGamma", "HurdleLogNormal"}
# No stable formula is implemented for their upper tail, so the rounding check must detect it.
UNSTABLE_UPPER_TAIL = {"HurdleNegativeBinomial", "HurdlePoisson", "Moyal"}
# Their arguments do not depend on the parameter t, so there is no predictor to vary.
CONSTANT_ARGUMENTS = {"DiscreteUniform", "HyperGeometric", "Interpolated"}
# The expected error message of `predict`, by distribution and wrapper.
PREDICTION_ERRORS = {
    ("HalfCauchy", None): "no mean",
    ("TruncatedNormal", "Truncated"): "draws are NaN",
}
FAST_NAMES = ["Geometric", "Mixture"]
BATCH = np.array([1.5, 1.8, 2.2, 2.5])


def parametrize_names(names):
    """Parametrize a test over the distribution `names`, marking all but `FAST_NAMES` as slow."""
    cases = [
        pytest.param(name, marks=() if name in FAST_NAMES else pytest.mark.slow) for name in names
    ]
    return pytest.mark.parametrize("name", cases)


class Variant:
    """The distribution `name`, optionally in a `wrapper` with the bounds `lower` and `upper`."""

    def __init__(self, name, wrapper=None, lower=None, upper=None):
        self.name = name
        self.wrapper = wrapper
        self.lower = lower
        self.upper = upper
        self.case = SCALAR_CASES[name]
        self.is_discrete = hasattr(self.case.create_reference(2.0), "pmf")

    def __repr__(self):
        return f"Variant({self.name}, {self.wrapper}, lower={self.lower}, upper={self.upper})"

    def add_to_model(self, rv_name, t, **options):
        family = getattr(pm, self.name)
        if not self.wrapper:
            return family(rv_name, **self.case.get_arguments(t), **options)
        base = family.dist(**self.case.get_arguments(t))
        wrapper = getattr(pm, self.wrapper)
        return wrapper(rv_name, base, lower=self.lower, upper=self.upper, **options)

    def compute_reference_logp(self, x, t):
        reference = self.case.create_reference(t)
        density = reference.pmf(x) if self.is_discrete else reference.pdf(x)
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        if self.wrapper == "Truncated":
            if self.lower is None:
                mass = reference.cdf(upper)
            else:
                exclusive_lower = np.ceil(lower) - 1 if self.is_discrete else lower
                upper_tail = 0 if self.upper is None else reference.sf(upper)
                mass = reference.sf(exclusive_lower) - upper_tail
            density = density / mass
        elif self.wrapper == "Censored":
            upper_mass = reference.sf(np.ceil(x) - 1 if self.is_discrete else x)
            density = np.where(x == lower, reference.cdf(x), density)
            density = np.where(x == upper, upper_mass, density)
        return np.log(np.where((x < lower) | (x > upper), 0, density))


@cache
def draw_base_values(name, t):
    with pm.Model(model=None):
        rv = Variant(name).add_to_model("x", t, shape=30_000)
    (draws,) = build_interpreter([], [rv])(rng=np.random.default_rng(0))
    return draws


def draw_values(variant, t, count):
    """Truncate or censor PyMC's base draws with NumPy. An array `t` gives one column for each."""
    if np.ndim(t):
        return np.column_stack([draw_values(variant, parameter, count) for parameter in t])
    draws = draw_base_values(variant.name, t)
    clipped = draws.clip(variant.lower, variant.upper)
    draws = draws[draws == clipped] if variant.wrapper == "Truncated" else clipped
    assert len(draws) >= count, variant
    return draws[:count]


def choose_bounds(name):
    """Return (lower, upper) pairs at quantiles, both integer and not for a discrete `name`."""
    base = Variant(name)
    draws = draw_values(base, 2.0, 400)
    lower, upper = np.quantile(draws[draws != 0] if name in HAS_POINT_MASS else draws, [0.3, 0.8])
    if not base.is_discrete:
        return [(lower, None), (None, upper), (lower, upper)]
    lower = int(lower)
    upper = max(int(upper), lower + 1)
    return [(lower + 0.5, None), (None, upper + 0.5), (lower - 0.5, upper + 0.5), (lower, upper)]


def list_supported_wrappers(name):
    unsupported = UNSUPPORTED[name].wrappers if name in UNSUPPORTED else ()
    return [wrapper for wrapper in WRAPPERS if wrapper not in unsupported]


def list_variants(name):
    """Return the base distribution `name`, then every supported wrapper at every pair of bounds."""
    wrapped = [
        Variant(name, wrapper, *bounds)
        for wrapper in list_supported_wrappers(name)
        for bounds in choose_bounds(name)
    ]
    return [Variant(name), *wrapped]


def select_one_variant_per_wrapper(name):
    return list({variant.wrapper: variant for variant in list_variants(name)}.values())


def build_logp_function(variant, t, shape, rewrite=lambda logp: logp):
    with pm.Model():
        rv = variant.add_to_model("x", t, shape=shape)
    value = create_placeholder(rv)
    function = build_batch_interpreter([value], [rewrite(build_log_densities({rv: value})[rv])])
    return lambda rows: function(rows.astype(rv.dtype))[0]


@parametrize_names(UNSUPPORTED)
def test_unsupported_variants_raise_listed_error_in_pymc(name):
    """If this fails, PyMC supports the variant: remove it from `UNSUPPORTED`."""
    limitation = UNSUPPORTED[name]

    def build_pymc_logp(variant):
        with pm.Model() as model:
            variant.add_to_model("x", BATCH, shape=4, default_transform=None)
        return model.logp()

    for wrapper in limitation.wrappers:
        for bounds in choose_bounds(name):
            with pytest.raises(limitation.error_type, match=limitation.message):
                build_pymc_logp(Variant(name, wrapper, *bounds))


@parametrize_names(SCALAR_CASES)
def test_batched_density_matches_scipy_and_random_draws(name):
    for variant in list_variants(name):
        draws = draw_values(variant, BATCH, 600)
        log_density = build_logp_function(variant, BATCH, 4)
        expected = variant.compute_reference_logp(draws, BATCH)
        np.testing.assert_allclose(log_density(draws), expected, 1e-6, 1e-6, err_msg=repr(variant))
        assert find_disagreement(draws, log_density, is_prior=False) is None, variant


@parametrize_names(filter(list_supported_wrappers, SCALAR_CASES))
def test_far_tail_density_matches_scipy_or_is_sensitive_to_rounding(name):
    base = Variant(name)
    grid = np.r_[1 - np.geomspace(0.5, 1e-4, 30), np.unique(np.geomspace(1, 1e4, 200).round())]
    bound = grid[base.case.create_reference(2.0).sf(grid) > np.exp(-60)][-1]
    if base.is_discrete:
        bound = np.ceil(bound)
    value = np.array([bound])
    for wrapper in list_supported_wrappers(name):
        bounds = (bound, None) if wrapper == "Truncated" else (None, bound)
        variant = Variant(name, wrapper, *bounds)
        (logp,) = build_logp_function(variant, 2.0, 1)(value[None])
        if name in UNSTABLE_UPPER_TAIL:
            perturbed = build_logp_function(variant, 2.0, 1, perturb_log_arguments)(value[None])
            assert not np.allclose(perturbed, logp, 0, 0.1)
        else:
            expected = variant.compute_reference_logp(value, 2.0)
            np.testing.assert_allclose(logp, expected, 1e-5, 1e-9, err_msg=repr(variant))


@parametrize_names(SCALAR_CASES)
def test_prior_coordinates_round_trip_and_include_jacobian(name):
    for variant in list_variants(name):
        with pm.Model() as model:
            rv = variant.add_to_model("x", 2.0)
        has_mass = variant.is_discrete or name in HAS_POINT_MASS or variant.wrapper == "Censored"
        if rv.dtype == "float64" and has_mass:
            with pytest.raises(EvidenceError, match=r"'x'.*(point mass|whole values)"):
                validate_model_structure(model)
            continue
        validate_model_structure(model)
        space = Space(model)
        point = pt.tensor(shape=(1,))
        noncentring = np.zeros(1)
        terms = space.substitute_coordinates([build_log_terms(space)[rv]])
        function = build_interpreter([point], space.flatten_inputs(terms, point, pt.zeros(1)))
        draws = draw_values(variant, 2.0, 20)
        points = space.encode_values({"x": draws}, noncentring)
        np.testing.assert_allclose(space.decode_points(points, noncentring)["x"], draws, atol=1e-9)
        expected = variant.compute_reference_logp(draws, 2.0)
        if not variant.is_discrete:
            above = space.decode_points(points + 1e-5, noncentring)["x"]
            below = space.decode_points(points - 1e-5, noncentring)["x"]
            expected += np.log(abs(above - below) / 2e-5)
        actual = [function(row)[0] for row in points]
        np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=repr(variant))


@pytest.mark.parametrize(
    "add_counts",
    [
        lambda n: pm.Binomial("y", n, 0.5, observed=2),
        lambda n: pm.BetaBinomial("y", n=n, alpha=1, beta=1),
        lambda n: pm.HyperGeometric("y", 9, n, 3, observed=2),
        lambda n: pm.ZeroInflatedBinomial("y", 0.5, n, 0.5, observed=2),
        lambda n: pm.Truncated("y", pm.Binomial.dist(n, 0.5), 1, observed=2),
    ],
)
def test_validation_rejects_non_integer_trial_count(add_counts):
    with pm.Model() as rounded_model:
        add_counts(pt.floor(pm.Uniform("n", 3, 5)))
    validate_model_structure(rounded_model)
    with pm.Model() as model:
        add_counts(pm.Uniform("n", 3, 5))
    with pytest.raises(EvidenceError, match="trials of 'y' can be a fraction"):
        validate_model_structure(model)


@pytest.mark.calibration
@pytest.mark.parametrize("name", SCALAR_CASES)
def test_missing_entry_leaves_elementwise_densities_unchanged(name):
    is_missing = np.array([False, True, False, False])
    for variant in list_variants(name):
        (draw,) = draw_values(variant, BATCH, 1)
        with pm.Model() as model:
            variant.add_to_model("y", BATCH, observed=np.ma.masked_array(draw, is_missing))
        (missing_rv,) = model.free_RVs
        (observed_rv,) = model.observed_RVs
        bindings = create_bindings(
            {observed_rv: model.rvs_to_values[observed_rv]},
            {missing_rv: pt.as_tensor(draw[is_missing])},
        )
        logps = build_log_densities(bindings)
        actual = np.concatenate(build_interpreter([], [logps[observed_rv], logps[missing_rv]])())
        reference = variant.compute_reference_logp(draw, BATCH)
        expected = np.r_[reference[~is_missing], reference[is_missing]]
        np.testing.assert_allclose(actual, expected, 1e-6, 1e-6, err_msg=repr(variant))


@pytest.mark.calibration
@pytest.mark.parametrize("name", SCALAR_CASES)
def test_evidence_with_all_wrappers_matches_quadrature(name, assert_right):
    base = Variant(name)
    variants = select_one_variant_per_wrapper(name)
    data = [draw_values(variant, 1.5, 6) for variant in variants]
    with pm.Model() as model:
        t = pm.Uniform("t", 1, 3)
        for variant, y in zip(variants, data, strict=True):
            variant.add_to_model(f"y_{variant.wrapper}", t, observed=y)
        if name not in HAS_POINT_MASS:
            base.add_to_model("prior", t)
            base.add_to_model("gaps", t, observed=np.ma.masked_array(data[0][:2], [False, True]))
            variants.append(base)
            data.append(data[0][:1])
    grid = np.linspace(1, 3, 2001)

    def integrate_evidence(likelihoods):
        log_likelihood = sum(
            variant.compute_reference_logp(y[:, None], grid).sum(axis=0)
            for variant, y in zip(likelihoods, data, strict=True)
        )
        likelihood = np.exp(np.broadcast_to(log_likelihood, grid.shape))
        return np.log(integrate.simpson(likelihood, x=grid) / 2)

    result = estimate_evidence(model)
    expected = integrate_evidence(variants)
    assert abs(result.log_evidence - expected) < 4 * result.error < 0.04
    # Negative control: ignore the wrappers, if that changes the evidence detectably.
    naive = integrate_evidence([base] * len(data))
    if abs(naive - expected) > 0.15:
        assert_right(result, expected, naive)


@pytest.mark.calibration
@pytest.mark.parametrize("name", [name for name in SCALAR_CASES if name not in CONSTANT_ARGUMENTS])
def test_prediction_on_new_rows_matches_mean_of_forward_draws(name):
    new_t = BATCH[:3] + 0.1
    for variant in select_one_variant_per_wrapper(name):
        with pm.Model() as model:
            t = pm.Data("t", BATCH) + pm.Normal("shift")
            variant.add_to_model("y", t, observed=draw_values(variant, BATCH, 1)[0])
        draws = {"shift": np.zeros(2000)}
        if message := PREDICTION_ERRORS.get((name, variant.wrapper)):
            with pytest.raises(InputError, match=message):
                as_model(model).predict(draws, {"t": new_t})
            continue
        actual = as_model(model).predict(draws, {"t": new_t})
        forward_draws = draw_values(variant, new_t, 2000)
        if actual.ndim == 2:  # class probabilities
            forward_draws = forward_draws[..., None] == np.arange(actual.shape[1])
        expected = 1 if name == "Cauchy" and not variant.wrapper else forward_draws.mean(axis=0)
        tolerance = 4.5 * forward_draws.std(axis=0) * np.sqrt(2 / 2000)
        assert actual.shape == forward_draws.shape[1:], variant
        assert (abs(actual - expected) <= tolerance).all(), variant
