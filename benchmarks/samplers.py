"""Effective draws per second on the classifiers: bz.fit, pm.sample_smc, dynesty and the prior.

Effective draws are the posterior variance over the mean squared error of repeated runs, for the
worst variable. Times are for one core, and exclude compilation.

    python benchmarks/samplers.py [--shapes square,ties] [--rows 200,2000] [--seconds 8]
"""

import argparse
import warnings
from collections.abc import Callable
from time import process_time
from typing import NamedTuple

import dynesty
import numpy as np
from printing import format_number, print_header, print_row
from scipy.special import ndtri, softmax
from stepped_smc import SteppedSMC
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from shapes import SHAPES

HARD_ERROR_PENALTY = 30.0  # nats for each error, where a baseline needs a finite likelihood
PRIOR_DRAW_COUNT = 200_000


class SamplerResult(NamedTuple):
    """Draws along one axis, their weights if they have any, and the log evidence or NaN."""

    draws: dict[str, np.ndarray]
    weights: np.ndarray | None
    log_evidence: float


class RepeatedRuns(NamedTuple):
    """Each run's posterior means and log evidence, and the mean CPU seconds of a run."""

    means: np.ndarray
    log_evidences: np.ndarray
    seconds: float


type Sampler = Callable[[int], SamplerResult]
"""A function of the seed."""


def create_bayeszoo_sampler(model) -> Sampler:
    def sample(seed):
        model_copy = model.with_observed(model.observed())  # runs must not share caches
        draws = bz.fit(model_copy, seed=seed, cores=1).draws
        flattened = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
        return SamplerResult(flattened, None, np.nan)

    sample(0)  # compiles the kernels
    return sample


def create_smc_sampler(model) -> Sampler:
    smc = SteppedSMC(model.pymc)

    def sample(seed):
        draws, log_evidence = smc.run(seed)
        normal = draws["direction"] / np.linalg.norm(draws["direction"], axis=1, keepdims=True)
        return SamplerResult(draws | {"normal": normal}, None, log_evidence)

    return sample


def create_nested_sampler(model) -> Sampler:
    """Wrap dynesty. Its unit cube encodes the normal (one angle in 2-D), the offset and ε."""
    problem = model.problem
    design = problem.design
    row_count = model.n
    dimension = model.data.dimension
    learns_noise = problem.fixed_epsilon is None
    offset_index = dimension if dimension > 2 else 1
    cube_dimension = offset_index + (2 if learns_noise else 1)

    def decode_plane(point):
        if dimension > 2:
            normal = ndtri(point[:dimension])
        else:
            angle = 2 * np.pi * point[0]
            normal = np.array([np.cos(angle), np.sin(angle)])
        return np.append(normal / np.sqrt(normal @ normal), 2 * point[offset_index] - 1)

    def compute_log_likelihood(point):
        error_count = np.count_nonzero(decode_plane(point) @ design <= 0)
        if not learns_noise:  # the second term breaks the ties of the piecewise constant first
            return -HARD_ERROR_PENALTY * error_count + 1e-6 * point[0]
        epsilon = point[-1] / 2
        return error_count * np.log(epsilon) + (row_count - error_count) * np.log1p(-epsilon)

    def sample(seed):
        rng = np.random.default_rng(seed)
        sampler = dynesty.NestedSampler(
            compute_log_likelihood, lambda point: point, cube_dimension, rstate=rng
        )
        sampler.run_nested(print_progress=False)
        points = sampler.results.samples
        planes = np.array([decode_plane(point) for point in points])
        draws = problem.build_draws(planes, points[:, -1] / 2)
        return SamplerResult(draws, softmax(sampler.results.logwt), sampler.results.logz[-1])

    return sample


def create_prior_sampler(model) -> Sampler:
    """Importance sample from the prior in NumPy, with ε integrated out."""
    problem = model.problem
    counts = np.arange(model.n + 1)
    log_likelihoods = problem.compute_collapsed_log_likelihood(counts)
    epsilon_means = np.broadcast_to(problem.condition_noise(counts).mean(), counts.shape)

    def sample(seed):
        planes = problem.sample_prior_planes(PRIOR_DRAW_COUNT, np.random.default_rng(seed))
        error_counts = problem.count_errors(planes)
        log_weights = log_likelihoods[error_counts]
        if log_weights.max() == -np.inf:  # no draw separates the data, so use the fewest errors
            log_weights = -HARD_ERROR_PENALTY * error_counts
        draws = problem.build_draws(planes, epsilon_means[error_counts])
        log_evidence = np.logaddexp.reduce(log_weights) - np.log(PRIOR_DRAW_COUNT)
        return SamplerResult(draws, softmax(log_weights), log_evidence)

    return sample


BASELINES = {
    "pm.sample_smc": create_smc_sampler,
    "dynesty": create_nested_sampler,
    "prior": create_prior_sampler,
}


def repeat_sampler(sample: Sampler, model, min_seconds: float, min_runs: int) -> RepeatedRuns:
    """Call `sample` with seeds 1, 2, ... until both `min_seconds` and `min_runs` are reached."""
    means = []
    log_evidences = []
    elapsed = 0.0
    while len(means) < min_runs or elapsed < min_seconds:
        start_time = process_time()
        result = sample(1 + len(means))
        elapsed += process_time() - start_time
        scalars = model.compute_scalars(result.draws).values()
        means.append([np.average(values, weights=result.weights) for values in scalars])
        log_evidences.append(result.log_evidence)
    return RepeatedRuns(np.array(means), np.array(log_evidences), elapsed / len(means))


def benchmark_model(name: str, model, min_seconds: float, min_runs: int) -> None:
    """Print the table row `name`, which compares every sampler with the exact posterior."""
    start_time = process_time()
    exact = model.exact()
    exact_seconds = process_time() - start_time
    exact_means = np.array([moments.mean for moments in exact.moments.values()])
    exact_sds = np.array([moments.sd for moments in exact.moments.values()])
    rates = []
    evidence_costs = {}  # mean squared error × seconds, by table cell
    for create_sampler in (create_bayeszoo_sampler, *BASELINES.values()):
        try:
            runs = repeat_sampler(create_sampler(model), model, min_seconds, min_runs)
        except ValueError, FloatingPointError, TimeoutError, np.linalg.LinAlgError:
            rates.append(0.0)
            continue
        mean_squared_errors = np.mean((runs.means - exact_means) ** 2, axis=0)
        rates.append((exact_sds**2 / mean_squared_errors).min() / runs.seconds)
        if create_sampler is not create_bayeszoo_sampler:
            rmse = np.sqrt(np.mean((runs.log_evidences - exact.log_evidence) ** 2))
            evidence_costs[f"±{rmse:.2g} in {format_number(runs.seconds)} s"] = (
                rmse**2 * runs.seconds
            )
    bayeszoo_rate, *baseline_rates = rates
    print_row(
        name,
        *(format_number(rate) if rate else "fails" for rate in rates),
        format_number(bayeszoo_rate / max(baseline_rates)),
        format_number(1000 * exact_seconds),
        min(evidence_costs, key=evidence_costs.get),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", default="square")
    parser.add_argument("--rows", default="200,2000")
    parser.add_argument("--seconds", type=float, default=8, help="for each method and data set")
    parser.add_argument(
        "--least", dest="min_runs", type=int, default=10, help="minimum runs of each method"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    bz.NoisyClassifier.example().exact()  # compiles the kernels
    print_header(
        "Data", "bz.fit", *BASELINES, "× best peer", "Exact evidence, ms", "Best peer's evidence"
    )
    for shape in options.shapes.split(","):
        for noise, model_class in ((0, bz.HardClassifier), (0.1, bz.NoisyClassifier)):
            for row_count in map(int, options.rows.split(",")):
                model = model_class(*SHAPES[shape](row_count, noise, seed=2027), standardize=False)
                name = f"{shape}, {'noisy' if noise else 'hard'}, n = {row_count:,}"
                benchmark_model(name, model, options.seconds, options.min_runs)


if __name__ == "__main__":
    main()
