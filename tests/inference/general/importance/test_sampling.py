"""The gradient-free estimators: Newton's method, importance sampling and SMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.inference.general.importance.newton import find_modes


@pytest.mark.parametrize("seed", range(5))
def test_newton_finds_badly_scaled_mode_and_its_mass(seed):
    rng = np.random.default_rng(seed)
    covariance_factor = rng.normal(size=(4, 4)) * 10.0 ** rng.integers(-4, 3, (4, 1))
    centre = rng.normal(size=4)
    inverse = np.linalg.inv(covariance_factor)
    modes = []

    def compute_log_density(points):
        return -(((points - centre) @ inverse.T) ** 2).sum(axis=1) / 2

    assert find_modes(compute_log_density, rng.normal(size=(6, 4)), np.ones(4), modes) == -np.inf
    (mode,) = modes
    assert mode.hit_count == 6
    assert mode.log_mass == pytest.approx(
        np.linalg.slogdet(np.sqrt(2 * np.pi) * covariance_factor)[1], abs=0.03
    )


def test_black_box_likelihood_needs_under_5000_evaluations(assert_right):
    times = np.arange(1.0, 6)
    y = np.array([1.9, 1.1, 0.9, 0.4, 0.4])
    calls = []

    def compute_log_likelihood(size, rate):
        return stats.norm.logpdf(y, size[..., None] * np.exp(-rate[..., None] * times), 0.2).sum(-1)

    @wrap_py([pt.dscalar, pt.dscalar], [pt.dscalar])
    def evaluate_black_box(size, rate):
        calls.append(None)
        return np.asarray(compute_log_likelihood(size, rate))

    with pm.Model() as model:
        pm.Potential("y", evaluate_black_box(pm.Uniform("size", 0, 8), pm.Uniform("rate", 0, 2)))
    levels = (np.arange(300) + 0.5) / 300
    log_values = compute_log_likelihood(*np.meshgrid(8 * levels, 2 * levels))
    result = bz.evidence(model, potentials="likelihood", target_error=0.02)
    assert_right(
        result, special.logsumexp(log_values, b=1 / log_values.size), naive=log_values.max()
    )
    assert len(calls) < 5000


def build_multimodal_model(size):
    """Return a model with about 19 modes an entry, its log evidence, and that of one mode."""
    with pm.Model() as model:
        pm.Normal("y", pt.sin(10 * pm.Normal("x", shape=size)), 0.2, observed=np.full(size, 0.5))
    grid, step = np.linspace(-8, 8, 32001, retstep=True)
    log_values = (
        stats.norm.logpdf(0.5, np.sin(10 * grid), 0.2) + stats.norm.logpdf(grid) + np.log(step)
    )
    return (
        model,
        size * special.logsumexp(log_values),
        size * special.logsumexp(log_values[abs(grid) < 0.16]),
    )


def test_smc_gives_correct_evidence_with_thousands_of_modes(assert_right):
    model, truth, single_mode_evidence = build_multimodal_model(3)
    result = bz.evidence(model)
    assert result.method == "tempering"
    assert_right(result, truth, naive=single_mode_evidence)


@pytest.mark.calibration
def test_smc_standard_errors_are_calibrated():
    model, truth, _ = build_multimodal_model(4)
    runs = [bz.evidence(model, seed=seed) for seed in range(30)]
    low, high = stats.chi2.ppf([1e-4, 1 - 1e-4], len(runs))
    scores = [((run.log_evidence - truth) / run.sampling_error) ** 2 for run in runs]
    assert low < sum(scores) < high
