"""Every multivariate PyMC distribution: unbatched, batched, as a prior and with missing data."""

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from scipy import sparse, special, stats

from bayeszoo.inference.errors import EvidenceError
from bayeszoo.inference.general.estimator import estimate_evidence
from bayeszoo.inference.pymc_compat.graphs import build_interpreter
from bayeszoo.inference.pymc_compat.terms import build_log_densities
from distributions import SCALAR_CASES

pytestmark = pytest.mark.filterwarnings("ignore")
MU = np.array([0.5, -1, 0])
COV = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1.5]])
COV_2D = COV[:2, :2]
PATH_ADJACENCY = np.array([[0.0, 1, 0], [1, 0, 1], [0, 1, 0]])
X = np.array([0.3, -0.8, 0.5])
SIMPLEX = np.array([0.2, 0.5, 0.3])
COUNTS = np.array([1, 4, 2])
MATRIX = np.array([[0.3, -0.2], [1.0, 0.4], [0.1, 0.9]])
FACTOR = np.array([[1, 0], [0.6, 0.8]])


def as_vector_batch(t):
    return np.asarray(t)[..., None]


def as_matrix_batch(t):
    return as_vector_batch(as_vector_batch(t))


def compute_garch_logp(x, t):
    scales = [1.0]
    for value in x[:-1]:
        scales.append(np.sqrt(t + 0.2 * value**2 + 0.5 * scales[-1] ** 2))
    return stats.norm.logpdf(x, 0, scales).sum()


def compute_random_walk_logp(x, initial, innovation):
    return initial.logpdf(x[0]) + innovation.logpdf(np.diff(x, axis=0)).sum()


def compute_correlation_logp(r, eta):
    return stats.beta.logpdf((r + 1) / 2, eta, eta) - np.log(2)


def create_initial_dist(size=()):
    return pm.MvNormal.dist(np.zeros(size), np.eye(size)) if size else pm.Normal.dist()


# A test value, PyMC's arguments for a parameter t, and a reference log density of (value, t).
ARRAY_CASES = {
    "AR": (
        X,
        lambda t: {"rho": [0.5], "sigma": t, "init_dist": create_initial_dist()},
        lambda x, t: stats.norm.logpdf(x[0]) + stats.norm.logpdf(x[1:], x[:-1] / 2, t).sum(),
    ),
    "CAR": (
        X,
        lambda t: {"mu": as_vector_batch(t) * MU, "W": PATH_ADJACENCY, "alpha": 0.6, "tau": 2},
        lambda x, t: stats.multivariate_normal.logpdf(
            x, t * MU, np.linalg.inv(2 * (np.diag(PATH_ADJACENCY.sum(0)) - 0.6 * PATH_ADJACENCY))
        ),
    ),
    "Dirichlet": (
        SIMPLEX,
        lambda t: {"a": as_vector_batch(t) + MU},
        lambda x, t: stats.dirichlet.logpdf(x, t + MU),
    ),
    "DirichletMultinomial": (
        COUNTS,
        lambda t: {"n": 7, "a": as_vector_batch(t) + MU},
        lambda x, t: stats.dirichlet_multinomial.logpmf(x, t + MU, 7),
    ),
    "EulerMaruyama": (
        X,
        lambda t: {
            "dt": 0.25,
            "sde_fn": lambda x, t: (-x, t),
            "sde_pars": (t,),
            "init_dist": create_initial_dist(),
        },
        lambda x, t: stats.norm.logpdf(x[0]) + stats.norm.logpdf(x[1:], 0.75 * x[:-1], t / 2).sum(),
    ),
    "GARCH11": (
        X,
        lambda t: {"omega": t, "alpha_1": 0.2, "beta_1": 0.5, "initial_vol": 1},
        compute_garch_logp,
    ),
    "GaussianRandomWalk": (
        X,
        lambda t: {"mu": 0.5, "sigma": t, "init_dist": create_initial_dist()},
        lambda x, t: compute_random_walk_logp(x, stats.norm, stats.norm(0.5, t)),
    ),
    "KroneckerNormal": (
        MATRIX.ravel(),
        lambda t: {"mu": as_vector_batch(t) * np.ones(6), "sigma": 2, "covs": [COV, COV_2D]},
        lambda x, t: stats.multivariate_normal.logpdf(
            x - t, cov=np.kron(COV, COV_2D) + 4 * np.eye(6)
        ),
    ),
    "LKJCorr": (
        FACTOR,
        lambda t: {"n": 2, "eta": t},
        lambda x, t: compute_correlation_logp(x[1, 0], t),
    ),
    "MatrixNormal": (
        MATRIX,
        lambda t: {"mu": 0 * MATRIX, "rowcov": as_matrix_batch(t) * COV, "colcov": COV_2D},
        lambda x, t: stats.matrix_normal.logpdf(x, 0 * MATRIX, t * COV, COV_2D),
    ),
    "Multinomial": (
        COUNTS,
        lambda t: {"n": 7, "p": special.softmax(as_vector_batch(t) * MU, axis=-1)},
        lambda x, t: stats.multinomial.logpmf(x, 7, special.softmax(t * MU)),
    ),
    "MvGaussianRandomWalk": (
        MATRIX,
        lambda t: {
            "mu": np.zeros(2),
            "cov": as_matrix_batch(t) * COV_2D,
            "init_dist": create_initial_dist(2),
        },
        lambda x, t: compute_random_walk_logp(
            x, stats.multivariate_normal(cov=np.eye(2)), stats.multivariate_normal(cov=t * COV_2D)
        ),
    ),
    "MvNormal": (
        X,
        lambda t: {"mu": MU, "cov": as_matrix_batch(t) * COV},
        lambda x, t: stats.multivariate_normal.logpdf(x, MU, t * COV),
    ),
    "MvStudentT": (
        X,
        lambda t: {"nu": t + 2, "mu": MU, "scale": as_matrix_batch(t) * COV},
        lambda x, t: stats.multivariate_t.logpdf(x, MU, t * COV, t + 2),
    ),
    "MvStudentTRandomWalk": (
        MATRIX,
        lambda t: {
            "nu": t + 2,
            "mu": np.zeros(2),
            "scale": COV_2D,
            "init_dist": create_initial_dist(2),
        },
        lambda x, t: compute_random_walk_logp(
            x,
            stats.multivariate_normal(cov=np.eye(2)),
            stats.multivariate_t(shape=COV_2D, df=t + 2),
        ),
    ),
    "OrderedMultinomial": (
        COUNTS,
        lambda t: {"eta": t, "cutpoints": [1.0, 3], "n": 7},
        lambda x, t: stats.multinomial.logpmf(
            x, 7, np.diff(stats.logistic.cdf([-np.inf, 1, 3, np.inf], t))
        ),
    ),
    "RandomWalk": (
        X,
        lambda t: {"init_dist": create_initial_dist(), "innovation_dist": pm.Laplace.dist(0, t)},
        lambda x, t: compute_random_walk_logp(x, stats.norm, stats.laplace(0, t)),
    ),
    "StickBreakingWeights": (
        SIMPLEX,
        lambda t: {"alpha": t, "K": 2},
        lambda x, t: stats.beta.logpdf([x[0], x[1] / (1 - x[0])], 1, t).sum() - np.log1p(-x[0]),
    ),
    "Wishart": (
        COV_2D,
        lambda t: {"nu": np.int64(2 * np.asarray(t)), "V": as_matrix_batch(t) * COV_2D},
        lambda x, t: stats.wishart.logpdf(x, 2 * t, t * COV_2D),
    ),
    "ZeroSumNormal": (
        X,
        lambda t: {"sigma": as_vector_batch(t)},
        lambda x, t: stats.multivariate_normal.logpdf(
            x, cov=t**2 * (np.eye(3) - 1 / 3), allow_singular=True
        ),
    ),
}
CONSTRAINED = {"Dirichlet", "LKJCorr", "StickBreakingWeights", "Wishart", "ZeroSumNormal"}
FIXED_SUM = {"DirichletMultinomial", "Multinomial", "OrderedMultinomial"}
NO_BATCH_IN_PYMC = {"LKJCorr", "MatrixNormal"}
EXCLUDED_BY_REASON = {
    "abstract": "Continuous Discrete Distribution SymbolicRandomVariable",
    "aliases": "DensityDist Lognormal WishartBartlett",
    "variants in test_sweep.py": "Censored DiracDelta Truncated",
    "test_priors.py": "CustomDist Flat HalfFlat ICAR LKJCholeskyCov Simulator",
    "needs a package that PyMC does not install": "PolyaGamma",
}
FAST_NAMES = ["CAR", "Wishart", "ZeroSumNormal"]
NAMES = [
    pytest.param(name, marks=() if name in FAST_NAMES else pytest.mark.slow) for name in ARRAY_CASES
]


def test_sweep_covers_every_pymc_distribution():
    assert {*SCALAR_CASES, *ARRAY_CASES, *" ".join(EXCLUDED_BY_REASON.values()).split()} == {
        *pm.distributions.__all__
    }


@pytest.mark.parametrize("name", NAMES)
def test_log_density_matches_reference_unbatched_and_batched(name):
    """The batch sizes equal the event axis lengths, where a wrong broadcast does not raise."""
    value, arguments, reference = ARRAY_CASES[name]
    batches = [] if name in NO_BATCH_IN_PYMC else [1.5 + np.arange(n) / 2 for n in (2, 3, 6)]
    for t, shape in [
        (2.0, ()),
        (2.0, (3,)),
        *((parameter, parameter.shape) for parameter in batches),
    ]:
        values = np.broadcast_to(value, (*shape, *value.shape))
        with pm.Model():
            rv = getattr(pm, name)("x", **arguments(t), shape=values.shape)
        (logp,) = build_interpreter(
            [], [build_log_densities({rv: pt.specify_shape(values, values.shape)})[rv]]
        )()
        expected = [reference(value, parameter) for parameter in np.broadcast_to(t, shape).ravel()]
        np.testing.assert_allclose(logp.ravel(), expected, err_msg=f"t = {t}, shape {shape}")


@pytest.mark.calibration
def test_evidence_with_sparse_car_and_predictor_matches_closed_form():
    with pm.Model() as model:
        field = pm.CAR("field", np.zeros(3), sparse.csr_matrix(PATH_ADJACENCY), 0.6, 2)
        pm.Normal("y", pytensor.sparse.dot(sparse.csr_matrix(np.eye(3)), field), 1, observed=X)
    cov = np.linalg.inv(2 * (np.diag(PATH_ADJACENCY.sum(0)) - 0.6 * PATH_ADJACENCY)) + np.eye(3)
    result = estimate_evidence(model)
    assert (
        abs(result.log_evidence - stats.multivariate_normal.logpdf(X, cov=cov)) < 4 * result.error
    )


def test_evidence_with_missing_entry_in_joint_likelihood_matches_marginal(assert_right):
    value, arguments, reference = ARRAY_CASES["KroneckerNormal"]
    with pm.Model() as model:
        pm.KroneckerNormal("y", **arguments(2.0), observed=np.r_[value[:-1], np.nan])
    cov = np.kron(COV, COV_2D) + 4 * np.eye(6)
    expected = stats.multivariate_normal.logpdf(value[:-1] - 2, cov=cov[:-1, :-1])
    assert_right(estimate_evidence(model), expected, naive=reference(value, 2.0))


@pytest.mark.calibration
@pytest.mark.parametrize("name", ARRAY_CASES)
def test_evidence_with_free_array_and_missing_entry_matches_quadrature_or_raises(
    name, assert_right
):
    """`x` is a free array, and the last entry of the observed `y` is missing."""
    value, arguments, reference = ARRAY_CASES[name]
    missing_mask = np.arange(value.size).reshape(value.shape) == value.size - 1
    with pm.Model() as prior_model:
        getattr(pm, name)("x", **arguments(2.0), shape=value.shape)
    with prior_model.copy() as model:
        getattr(pm, name)("y", **arguments(2.0), observed=np.ma.masked_array(value, missing_mask))
    if name in CONSTRAINED | FIXED_SUM:
        with pytest.raises(EvidenceError, match="tied"):
            estimate_evidence(model)
        if name in CONSTRAINED:
            result = estimate_evidence(prior_model)
            assert abs(result.log_evidence) < 4 * result.error < 0.04
            assert "renormalised" not in " ".join(result.notes)
        return
    grid, step = np.linspace(-60, 60, 1201, retstep=True)
    expected = special.logsumexp(
        [reference(np.where(missing_mask, x, value), 2.0) for x in grid], b=step
    )
    result = estimate_evidence(model)
    assert_right(result, expected, naive=reference(value, 2.0))
    assert "renormalised" not in " ".join(result.notes)
