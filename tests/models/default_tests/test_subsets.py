"""The default linear models, tested against the papers' definitions with dense matrices."""

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import bayeszoo as bz
from bayeszoo.inference.workflow.compare import BayesFactor

FIXED_SCALE = 0.5
RANDOM_SCALE = 1.0
COVARIATE_SCALE = 2**0.5 / 4
RNG = np.random.default_rng(0)
BALANCED = pd.DataFrame(product("jkl", "pqr", "uv"), columns=["id", "a", "b"])
BALANCED[["x", "z", "y"]] = RNG.normal([5, -2, 0], [2, 1, 1], (18, 3))
BALANCED["y"] += (BALANCED["a"] == "p") + 0.2 * BALANCED["x"] - 1.5 * (BALANCED["id"] == "k")
UNBALANCED = BALANCED.drop([0, 7, 8])


class TermCovariance(NamedTuple):
    """A term's XXᵀ, and the scale of its Cauchy prior."""

    kernel: np.ndarray
    scale: float


def integrate_over_g(compute_log_likelihood, scales, low=-4.5, high=16.0, step=0.8):
    """Return the log integral by the trapezoid rule in each log g, with r²/g chi-squared(1)."""
    axis = np.exp(np.arange(low, high, step))
    log_weights = stats.invgamma.logpdf(axis, 0.5, scale=0.5) + np.log(step * axis)
    grid_indices = np.indices([len(axis)] * len(scales)).reshape(len(scales), -1).T
    log_likelihoods = compute_log_likelihood(axis[grid_indices] * np.square(scales))
    return special.logsumexp(log_likelihoods + log_weights[grid_indices].sum(axis=1))


def compute_reference_log_factor(table, terms):
    """Return the log Bayes factor of Rouder et al. (2012) for `terms`, each a (kernel, scale).

    The contrasts of y have the covariance σ²(I + Σ g XXᵀ).
    """
    n = len(table)
    contrasts = linalg.null_space(np.ones((1, n)))
    y = contrasts.T @ table["y"].to_numpy()
    kernels = np.array([contrasts.T @ kernel @ contrasts for kernel, _ in terms])

    def compute_log_likelihood(g):
        covariance = np.eye(n - 1) + np.tensordot(g, kernels, 1)
        squares = np.linalg.solve(covariance, y) @ y / (y @ y)
        return -(np.linalg.slogdet(covariance)[1] + (n - 1) * np.log(squares)) / 2

    return integrate_over_g(compute_log_likelihood, [scale for _, scale in terms])


def build_factor_term(table, *names):
    """Return XXᵀ and the prior scale of the interaction of the factors in `names`.

    A fixed factor's effects are projected to sum to zero, and those of the random "id" are not.
    """
    kernels = [
        np.equal.outer(table[name].to_numpy(), table[name].to_numpy())
        - (0 if name == "id" else 1 / table[name].nunique())
        for name in names
    ]
    return TermCovariance(
        reduce(np.multiply, kernels), RANDOM_SCALE if "id" in names else FIXED_SCALE
    )


def build_slope_term(*columns):
    """Return n X(XᵀX)⁻¹Xᵀ of the centred `columns`, and the prior scale of slopes."""
    X = np.column_stack(columns)
    X = X - X.mean(axis=0)
    return TermCovariance(len(X) * X @ np.linalg.pinv(X), COVARIATE_SCALE)


def centre_column(column):
    return (column - column.mean()).to_numpy()


DESIGNS = {
    "a": lambda table: [build_factor_term(table, "a")],
    "a * b": lambda table: [
        build_factor_term(table, "a"),
        build_factor_term(table, "b"),
        build_factor_term(table, "a", "b"),
    ],
    "a + (1|id)": lambda table: [build_factor_term(table, "a"), build_factor_term(table, "id")],
    "b + (b|id)": lambda table: [
        build_factor_term(table, "b"),
        build_factor_term(table, "id"),
        build_factor_term(table, "b", "id"),
    ],
    "x * z": lambda table: [build_slope_term(table.x, table.z, table.x * table.z)],
    "a + x + z": lambda table: [build_factor_term(table, "a"), build_slope_term(table.x, table.z)],
    "b * x": lambda table: [
        build_factor_term(table, "b"),
        build_slope_term(table.x, centre_column(table.x) * (table.b == "u")),
    ],
    "x + (x|id)": lambda table: [
        build_slope_term(table.x),
        build_factor_term(table, "id"),
        TermCovariance(
            build_factor_term(table, "id").kernel
            * np.outer(stats.zscore(table.x), stats.zscore(table.x)),
            RANDOM_SCALE,
        ),
    ],
}


def compute_factor_over_null(formula, table, **options):
    """Return the Bayes factor of "y ~ `formula`" over the intercept-only model."""
    exact = bz.LinearEffects(f"y ~ {formula}", table, **options).exact()
    null = bz.LinearEffects("y ~ 1", table).exact()
    return BayesFactor(exact.log_evidence - null.log_evidence, exact.error)


@pytest.mark.parametrize("table", [BALANCED, UNBALANCED], ids=["balanced", "unbalanced"])
@pytest.mark.parametrize("formula", DESIGNS)
def test_linear_effects_factor_matches_dense_reference(formula, table):
    expected = compute_reference_log_factor(table, DESIGNS[formula](table))
    actual, error = compute_factor_over_null(formula, table)
    assert error <= 5e-4
    assert abs(actual - expected) < 4 * error + 1e-4  # allows for the reference grid's error
    wider = compute_factor_over_null(formula, table, fixed_scale=0.6, covariate_scale=0.45).log
    assert abs(wider - expected) > 4 * error + 1e-4


def test_reported_errors_cover_deviation_from_reference():
    expected = compute_reference_log_factor(UNBALANCED, DESIGNS["a * b"](UNBALANCED))
    actual, errors = np.transpose(
        [compute_factor_over_null("a * b", UNBALANCED, seed=seed) for seed in range(40)]
    )
    assert np.sum(((actual - expected) / errors) ** 2) < stats.chi2.isf(1e-3, 40)
    assert actual.std() > errors.mean() / 4


@pytest.mark.calibration
@pytest.mark.parametrize("formula", ["a * b * c + (a * b * c|id)", "group * a * b + (a|id)"])
@pytest.mark.parametrize("effect", [0, 30])
def test_reported_errors_cover_variation_between_seeds_with_many_ratios(formula, effect):
    """The posterior is bimodal, since the random intercepts can absorb a large group effect."""
    rng = np.random.default_rng(0)
    person, a, b, c, _ = np.indices((8, 2, 2, 2, 3)).reshape(5, -1)
    table = pd.DataFrame({"id": person, "group": person < 4, "a": a > 0, "b": b > 0, "c": c > 0})
    table["y"] = effect * table["group"] + a + rng.normal(size=8)[person] + rng.normal(size=len(a))
    runs = [compute_factor_over_null(formula, table[5:], seed=seed) for seed in range(30)]
    actual, errors = np.transpose(runs)
    assert np.sum(((actual - actual.mean()) / errors) ** 2) < stats.chi2.isf(1e-3, 29)
    assert errors.max() < 1e-3


def test_all_subsets_matches_r_on_factorial_design(data_directory):
    """The log factors and errors are from BayesFactor 0.9.12's anovaBF, at 300,000 iterations."""
    r_results = {
        "size": (2.2190, 0.0027),
        "colour": (-1.3512, 0.0069),
        "size + colour": (0.8699, 0.0108),
        "size + colour + size:colour": (-0.2138, 0.0151),
    }
    table = pd.read_csv(data_directory / "search.csv")
    result = bz.all_subsets("time ~ size * colour + (1|person)", table)
    assert set(result.models) == {"1", *r_results}
    for name, (expected, error) in r_results.items():
        assert abs(result.bayes_factor(name, "1").log - expected) < 4 * error


@pytest.mark.parametrize(("n", "slope"), [(5, 1), (200, 300), (10**6, 0.002), (10**6, 1)])
def test_regression_factor_matches_r_squared_formula(n, slope):
    """The Bayes factor given g is a function of R² alone (Liang et al. 2008)."""
    X = np.random.default_rng(n).normal(size=(n, 3))
    y = 1e4 + slope * X[:, 0] + X[:, 2]
    result = bz.all_subsets("y ~ .", {"y": y, "u": 1e6 + X[:, 0], "v": 1e-9 * X[:, 1]})
    for name, columns in {"u": [0], "v": [1], "u + v": [0, 1]}.items():
        _, (squares,), _, _ = np.linalg.lstsq(X[:, columns] - X[:, columns].mean(0), y - y.mean())
        residual_fraction = squares / (n * y.var())

        def compute_log_likelihood(g, residual_fraction=residual_fraction, columns=columns):
            g = n * g[:, 0]
            p = len(columns)
            return ((n - 1 - p) * np.log1p(g) - (n - 1) * np.log1p(g * residual_fraction)) / 2

        expected = integrate_over_g(compute_log_likelihood, [COVARIATE_SCALE], high=45, step=0.2)
        assert result.bayes_factor(name, "1").log == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("participant_count", "repeat_count", "effect"),
    [(20, 2, 200), (400, 3, 0.1), pytest.param(5000, 100, 0.01, marks=pytest.mark.calibration)],
)
def test_repeated_measures_factor_matches_sums_of_squares_formula(
    participant_count, repeat_count, effect
):
    rng = np.random.default_rng(0)
    person, level, _ = np.indices((participant_count, 2, repeat_count))
    y = rng.normal(size=participant_count)[person] + effect * level + rng.normal(size=level.shape)
    n = y.size
    variance_fractions = np.array([y.mean((1, 2)).var(), y.mean((0, 2)).var()]) / y.var()

    def compute_log_likelihood(g):
        variances = 1 + g * [n / participant_count, n / 2][: g.shape[1]]
        explained = variance_fractions[: g.shape[1]]
        squares = 1 - explained.sum() + (explained / variances).sum(axis=1)
        return (
            -(
                np.log(variances) @ [participant_count - 1, 1][: g.shape[1]]
                + (n - 1) * np.log(squares)
            )
            / 2
        )

    grid = {"low": -12, "high": 28, "step": participant_count**-0.5}
    expected = integrate_over_g(
        compute_log_likelihood, [RANDOM_SCALE, FIXED_SCALE], **grid
    ) - integrate_over_g(compute_log_likelihood, [RANDOM_SCALE], **grid)
    table = {"y": y.ravel(), "a": level.ravel(), "id": person.ravel()}
    actual = bz.all_subsets("y ~ C(a) + (1|id)", table).bayes_factor("C(a)", "1")
    assert actual.error < 1e-3
    assert abs(actual.log - expected) < 4 * actual.error


def test_two_level_anova_factor_equals_t_test_factor():
    groups = [group["y"] for _, group in UNBALANCED.groupby("b")]
    actual = bz.all_subsets("y ~ b", UNBALANCED).bayes_factor("b", "1")
    assert actual.log == pytest.approx(bz.t_test(*groups).bayes_factor("effect", "null").log, 1e-5)


def test_factor_is_invariant_to_row_order_level_names_and_units():
    transformed = UNBALANCED.sample(frac=1, random_state=0).replace({"p": "t", "u": "w"})
    transformed = transformed.assign(
        y=7e20 - 1e19 * transformed["y"], x=1e3 + transformed["x"] / 50
    )
    first = compute_factor_over_null("a * x + b + (b|id)", UNBALANCED)
    second = compute_factor_over_null("a * x + b + (b|id)", transformed)
    assert abs(first.log - second.log) < 4 * np.hypot(first.error, second.error)


def test_all_subsets_respects_marginality_and_keep_option():
    assert len(bz.all_subsets("y ~ x * z * b", BALANCED).models) == 19
    result = bz.all_subsets("y ~ a * b + x + (1|id)", BALANCED, keep=["a:b"])
    assert (result.null, len(result.models)) == ("a + b + a:b", 2)
    assert all("1|id" in model.effects.random for model in result.models.values())


def test_inclusion_factors_equal_ratios_of_mean_evidences():
    result = bz.all_subsets("y ~ a * b", UNBALANCED)
    a, b, additive, full = (
        result.bayes_factor(name, "1").value for name in ["a", "b", "a + b", "a + b + a:b"]
    )
    unmatched = result.inclusion()
    matched = result.inclusion(matched=True)
    assert unmatched["a"].value == pytest.approx(((a + additive + full) / 3) / ((1 + b) / 2))
    assert unmatched["a:b"].value == pytest.approx(full / ((1 + a + b + additive) / 4))
    assert matched["a"].value == pytest.approx((a + additive) / (1 + b))
    assert matched["a:b"].value == pytest.approx(full / additive)


def test_sensitivity_rescales_only_fixed_term_priors():
    result = bz.all_subsets("y ~ b + x + (1|id)", BALANCED).sensitivity([1, 2])
    wide = bz.all_subsets(
        "y ~ b + x + (1|id)", BALANCED, fixed_scale=1, covariate_scale=2 * COVARIATE_SCALE
    )
    for name, (original, doubled) in result.factors.items():
        assert doubled.log == pytest.approx(wide.bayes_factor(name, "1").log)
        assert abs(original.log - doubled.log) > 0.01


def test_all_subsets_warns_only_when_random_slope_is_missing(recwarn):
    rng = np.random.default_rng(0)
    person, level, _ = np.indices((12, 2, 8)).reshape(3, -1)
    table = {"y": rng.normal(size=len(level)), "a": level == 1, "id": person}
    bz.all_subsets("y ~ a + (1|id)", table)
    assert not recwarn
    table["y"] += rng.normal(0, 2, 12)[person] * level
    with pytest.warns(UserWarning, match=r"add \(a\|id\)"):
        bz.all_subsets("y ~ a + (1|id)", table)


@pytest.mark.parametrize("formula", ["1", "a * x + (b|id)"])
def test_gibbs_sampler_passes_check_and_accuracy_matches_exact_draws(formula):
    model = bz.LinearEffects(f"y ~ {formula}", UNBALANCED)
    assert bz.fit(model).check.passed
    draws = model.exact().thin_draws(4000)
    log_likelihoods = model.compute_log_likelihood(draws, np.arange(model.n)).sum(axis=1)
    assert abs(log_likelihoods.mean() - model.exact().accuracy) < 4 * stats.sem(log_likelihoods)


@pytest.mark.calibration
@pytest.mark.parametrize("formula", ["1", "a", "b * x", "b + (b|id)"])
def test_pymc_graph_evidence_matches_exact_evidence(formula):
    model = bz.LinearEffects(f"y ~ {formula}", UNBALANCED)
    actual = bz.evidence(model.pymc)
    exact = model.exact()
    assert abs(actual.log_evidence - exact.log_evidence) < 4 * np.hypot(actual.error, exact.error)


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("y ~ a:b", {}, r"write a \* b"),
        ("y ~ 0 + a", {}, "intercept"),
        ("y ~ a b", {}, "operator is missing"),
        ("y ~ log(x)", {}, "not a plain column"),
        ("y ~ w", {}, "no columns named 'w'"),
        ("y ~ (1|id)", {}, "no fixed term"),
        ("y ~ x", {"x": [np.nan, *range(17)]}, "missing values"),
        ("y ~ x", {"x": 1}, "same value"),
        ("y ~ x + z", {"z": 2 * BALANCED["x"]}, "linear combination"),
        ("y ~ x", {"y": 2 * BALANCED["x"]}, "exactly"),
        ("y ~ a * b + (a * b|id)", {}, "told from the noise"),
        ("y ~ .", {f"x{index}": RNG.normal(size=18) for index in range(7)}, "2,048 with factors"),
    ],
)
def test_all_subsets_raises_descriptive_error_on_invalid_input(formula, columns, message):
    with pytest.raises(bz.InputError, match=message):
        bz.all_subsets(formula, BALANCED.assign(**columns))
