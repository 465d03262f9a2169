import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz

DESIGN = np.column_stack([np.ones(12), np.linspace(1, 3, 12)])
Y = DESIGN @ [0.5, -0.3] + np.sin(np.arange(12) * 2.0)
PRECISION = DESIGN.T @ DESIGN + np.eye(2) / 9
LOG_EVIDENCE = stats.multivariate_normal(cov=np.eye(12) + 9 * DESIGN @ DESIGN.T).logpdf(Y)


@pytest.mark.parametrize(
    "method",
    [*(pytest.param(x, marks=pytest.mark.slow) for x in ("advi", "fullrank_advi")), "laplace"],
)
def test_elbo_gap_on_correlated_gaussian_equals_kl_divergence(method):
    with pm.Model() as graph:
        slope, intercept = pm.Normal("slope", 0, 3), pm.Normal("intercept", 0, 3)
        pm.Normal("y", intercept + slope * DESIGN[:, 1], observed=Y)
    fit = bz.fit(graph, method=method)
    # The best mean-field Gaussian has the conditional variances, far below the marginal ones.
    exact = np.linalg.inv(PRECISION)
    best = np.diag(1 / np.diag(PRECISION)) if method == "advi" else exact
    divergence = bz.kl_divergence(*(stats.multivariate_normal(cov=cov) for cov in (best, exact)))
    optimizer_tolerance = 0.01  # nats that a stochastic optimiser may stop short by
    error = fit.sample.approximation.elbo_error
    assert LOG_EVIDENCE - fit.elbo == pytest.approx(divergence, abs=4 * error + optimizer_tolerance)
    assert fit.draws["slope"].std() == pytest.approx(
        best[1, 1] ** 0.5, rel=2 * optimizer_tolerance**0.5
    )
    assert (divergence > 1) == (method == "advi")
    assert "unchecked" in fit.check.headline


@pytest.mark.slow
def test_laplace_on_the_coin_is_saved_and_reported_as_an_approximation(tmp_path):
    bz.fit(bz.Coin("111111"), 5000, method="laplace").save(tmp_path / "fit.nc")
    fit = bz.load(tmp_path / "fit.nc")
    gaussian = stats.norm(np.log(7), np.sqrt(8 / 7))  # Beta(7, 1), at the mode of its logit
    divergence = gaussian.expect(
        lambda x: gaussian.logpdf(x) - np.log(7) - 7 * x + 8 * np.logaddexp(0, x)
    )
    assert fit.elbo_gap == pytest.approx(divergence, abs=4 * fit.sample.approximation.elbo_error)
    assert not fit.check.passed
    assert "below the exact log evidence" in bz.report(fit, tmp_path / "a.html").read_text("utf-8")


def test_step_likelihood_or_unknown_method_raises():
    with pytest.raises(bz.InputError, match="gradient is 0"):
        bz.fit(bz.NoisyClassifier.example(), method="advi")
    with pytest.raises(bz.InputError, match="laplace"):
        bz.fit(bz.Coin("1"), method="vi")
