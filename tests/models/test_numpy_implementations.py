"""Each NumPy implementation matches the PyMC graph's whole density, including the prior.

Draws follow a density p exactly when, for any bijection of the variables, Barker's acceptance rule
gives zero net probability flux along it. That test needs neither a gradient nor a density from the
NumPy implementation, so it applies to every sampler.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from pymc.pytensorf import join_nonshared_inputs
from scipy.special import expit
from scipy.stats import median_abs_deviation

import bayeszoo as bz
from bayeszoo.inference.core.draws import flatten_draws
from bayeszoo.models.registry import ZOO, get_model_class

DRAW_COUNT = 3000
POINTWISE_DRAW_COUNT = 20
SIMULATION_COUNT = 2000
MAX_Z_SCORE = 4.5
STEP_SIZE = 0.3
"""The norm of a shift in robust sds, and of a change in log scale."""


def compute_robust_sd(points):
    """Compute the scaled median absolute deviation, since a prior may have no variance."""
    return median_abs_deviation(points, scale="normal")


class GraphDensity:
    """The log density of the PyMC graph of `model`, as a function of an unconstrained vector."""

    def __init__(self, model):
        self.model = model
        self.graph = graph = model.pymc
        initial_point = graph.initial_point()
        outputs = [graph.logp(graph.free_RVs), graph.logp(graph.observed_RVs, sum=False)[0]]
        outputs, vector = join_nonshared_inputs(initial_point, outputs, graph.value_vars)
        self.evaluate_terms = pm.compile([vector], outputs)
        self.sizes = [initial_point[value.name].size for value in graph.value_vars]
        blocks = [self._transform_variable(rv).ravel() for rv in graph.free_RVs]
        self.flatten_values = pm.compile(graph.free_RVs, pt.concatenate(blocks))

    def _transform_variable(self, rv):
        transform = self.graph.rvs_to_transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    def convert_to_points(self, draws):
        draws = self.model.add_derived_variables(draws, np.random.default_rng(0))
        rows = zip(*(draws[rv.name] for rv in self.graph.free_RVs), strict=True)
        return np.array([self.flatten_values(*row) for row in rows])

    def compute_log_prior(self, points):
        return np.array([log_prior for log_prior, _ in map(self.evaluate_terms, points)])

    def compute_log_likelihood(self, points):
        return np.array([pointwise for _, pointwise in map(self.evaluate_terms, points)])

    def compute_log_joint(self, points):
        terms = map(self.evaluate_terms, points)
        return np.array([log_prior + pointwise.sum() for log_prior, pointwise in terms])

    def compute_max_flux_score(self, log_density, points):
        """Compute the largest |z| of the net flux, over a shift and a scaling of each variable."""
        current_log_density = log_density(points)
        centre = np.median(points, axis=0)
        sd = compute_robust_sd(points)
        z_scores = []
        for index, size in enumerate(self.sizes):
            step = np.repeat(np.eye(len(self.sizes))[index], self.sizes) * STEP_SIZE / size**0.5
            zeros = np.zeros_like(step)
            for shift, log_scale in ((step * sd, zeros), (zeros, step)):
                flux = 0
                for sign in (1, -1):
                    proposal = centre + (points - centre) * np.exp(sign * log_scale) + sign * shift
                    log_ratio = log_density(proposal) + sign * log_scale.sum() - current_log_density
                    flux = flux + sign * expit(np.nan_to_num(log_ratio, nan=-np.inf))
                z_scores.append(flux.mean() / (array_stats.mcse(flux[None], method="mean") + 1e-9))
        return np.max(np.abs(z_scores))


def build_marks(name):
    marks = [pytest.mark.xdist_group(name)]
    if name.startswith(("GP", "Network", "Infinite", "LinearEffects")):
        marks.append(pytest.mark.slow)
    return marks


@pytest.mark.parametrize("name", [pytest.param(name, marks=build_marks(name)) for name in ZOO])
def test_numpy_prior_likelihood_and_sampler_match_the_graph_density(name, fitted):
    fit = fitted(name)
    model = fit.model
    density = GraphDensity(model)
    draws = flatten_draws(fit.draws, DRAW_COUNT)
    posterior = density.convert_to_points(draws)
    prior = density.convert_to_points(model.sample_prior(DRAW_COUNT, np.random.default_rng(0)))

    first_draws = {variable: values[:POINTWISE_DRAW_COUNT] for variable, values in draws.items()}
    actual = model.compute_log_likelihood(first_draws, np.arange(model.n))
    expected = density.compute_log_likelihood(posterior[:POINTWISE_DRAW_COUNT])
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)
    assert density.compute_max_flux_score(density.compute_log_prior, prior) < MAX_Z_SCORE
    assert density.compute_max_flux_score(density.compute_log_joint, posterior) < MAX_Z_SCORE

    # Negative controls: an exponentially tilted prior, and a density without the likelihood.
    def compute_tilted_log_prior(points):
        return density.compute_log_prior(points) + 0.5 * points[:, 0] / compute_robust_sd(prior)[0]

    assert density.compute_max_flux_score(compute_tilted_log_prior, prior) > MAX_Z_SCORE
    assert density.compute_max_flux_score(density.compute_log_prior, posterior[::2]) > MAX_Z_SCORE


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Coin", "NoisyClassifier", "LinearRegression", "GPClassifier", "FiniteMixture"]
)
def test_numpy_simulation_matches_the_first_two_moments_of_the_graph(name):
    model = get_model_class(name).example()
    rng = np.random.default_rng(0)
    draw = model.add_derived_variables(model.exact().thin_draws(1), rng)
    draws = {variable: values.repeat(SIMULATION_COUNT, axis=0) for variable, values in draw.items()}
    rows = np.arange(3)
    actual = model.simulate_observations(draws, rows, rng)
    expected = bz.Model.simulate_observations(model, draws, rows, rng)
    for order in (1, 2):
        difference = actual**order - expected**order
        standard_error = difference.std(axis=0) / SIMULATION_COUNT**0.5
        assert (np.abs(difference.mean(axis=0)) <= MAX_Z_SCORE * standard_error).all()
