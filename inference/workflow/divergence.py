"""The Kullback-Leibler divergence, in closed form."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from bayeszoo.inference.errors import InputError

NEGLIGIBLE_TAIL = 1e-16
MAX_SUPPORT_SIZE = 10**7  # values summed for a discrete distribution


def kl_divergence(q: Any, p: Any) -> float:
    """The Kullback-Leibler divergence KL[q ‖ p] = E_q[log q − log p].

    Args:
        q, p: Two frozen SciPy distributions (beta, norm, multivariate_normal, or any discrete
            ones), or two arrays of probabilities.

    Returns:
        The divergence in nats.

    >>> round(bz.kl_divergence([0.5, 0.5], [0.9, 0.1]), 3)
    0.511
    """
    kinds = {_classify_distribution(q), _classify_distribution(p)}
    if kinds == {"array"}:
        return _compute_array_kl(q, p)
    if kinds == {"beta"}:
        return _compute_beta_kl(q, p)
    if kinds <= {"norm", "multivariate_normal_frozen"}:
        return _compute_gaussian_kl(q, p)
    if kinds == {"discrete"}:
        return _compute_discrete_kl(q, p)
    raise InputError(
        f"need two Betas, two Gaussians, or two discrete distributions, not "
        f"{' and '.join(sorted(kinds))}"
    )


def _classify_distribution(distribution: Any) -> str:
    if hasattr(distribution, "dist"):
        if np.ndim(distribution.support()[0]) or np.isnan(distribution.support()).any():
            raise InputError("each distribution must be a single one, with valid parameters")
        return "discrete" if hasattr(distribution.dist, "pmf") else distribution.dist.name
    return "array" if np.ndim(distribution) else type(distribution).__name__


def _compute_array_kl(q: Any, p: Any) -> float:
    q = np.asarray(q, dtype=float)
    p = np.asarray(p, dtype=float)
    if q.shape != p.shape:
        raise InputError(f"the distributions have shapes {q.shape} and {p.shape}")
    if not all((x >= 0).all() and abs(x.sum() - 1) < 1e-6 for x in (q, p)):
        raise InputError("probabilities must be non-negative and sum to 1")
    return float(special.rel_entr(q, p).sum())


def _compute_beta_kl(q: Any, p: Any) -> float:
    if q.support() != p.support():
        raise InputError(f"the Betas are on different intervals, {q.support()} and {p.support()}")
    shapes_q, shapes_p = (
        np.array([*d.args, *(d.kwds[k] for k in "ab" if k in d.kwds)][:2]) for d in (q, p)
    )
    expected_log = special.digamma(shapes_q) - special.digamma(shapes_q.sum())
    return float(
        special.betaln(*shapes_p) - special.betaln(*shapes_q) + (shapes_q - shapes_p) @ expected_log
    )


def _compute_gaussian_kl(q: Any, p: Any) -> float:
    mean_q, cholesky_q = _factor_gaussian(q)
    mean_p, cholesky_p = _factor_gaussian(p)
    if len(mean_q) != len(mean_p):
        raise InputError(f"the Gaussians have {len(mean_q)} and {len(mean_p)} dimensions")
    whitened = linalg.solve_triangular(
        cholesky_p, np.column_stack([cholesky_q, mean_q - mean_p]), lower=True
    )
    return float(((whitened**2).sum() - len(mean_q)) / 2 - np.log(np.diag(whitened)).sum())


class _FactoredGaussian(NamedTuple):
    mean: np.ndarray
    cholesky: np.ndarray


def _factor_gaussian(gaussian: Any) -> _FactoredGaussian:
    """Return the mean and lower Cholesky factor of a frozen norm or multivariate_normal."""
    if hasattr(gaussian, "dist"):
        return _FactoredGaussian(np.atleast_1d(gaussian.mean()), np.atleast_2d(gaussian.std()))
    try:
        return _FactoredGaussian(gaussian.mean, linalg.cholesky(gaussian.cov, lower=True))
    except linalg.LinAlgError:
        raise InputError("a covariance matrix is singular") from None


def _compute_discrete_kl(q: Any, p: Any) -> float:
    if q.support()[0] < p.support()[0] or q.support()[1] > p.support()[1]:
        ends = [end for end in q.support() if not p.support()[0] <= end <= p.support()[1]]
        if any(np.isinf(end) or q.logpmf(end) > -np.inf for end in ends):
            return np.inf
    if hasattr(q.dist, "xk"):  # the support of rv_discrete(values=...) is arbitrary
        values = q.dist.xk + q.support()[0] - q.dist.xk[0]
    else:
        half_width = 40 * q.std() + 40
        low = max(q.support()[0], q.mean() - half_width)
        high = min(q.support()[1], q.mean() + half_width)
        if not high - low < MAX_SUPPORT_SIZE or q.sf(high) > 100 * NEGLIGIBLE_TAIL:
            raise InputError("q is too wide, or its tail too heavy, to sum")
        values = q.median() + np.arange(np.ceil(low - q.median()), high - q.median() + 0.5)
    log_q = q.logpmf(values)
    log_p = p.logpmf(values)
    possible = log_q > -np.inf
    if (log_p[possible] == -np.inf).any():
        return np.inf
    return float(np.exp(log_q[possible]) @ (log_q[possible] - log_p[possible]))
