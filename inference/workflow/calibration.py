"""Simulation-based calibration (Talts et al. 2018), for sizes that have no exact answer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import cramervonmises

from bayeszoo.inference.core.draws import flatten_draws
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.numerics.batches import subsample_rows
from bayeszoo.inference.utils.arguments import create_rng, validate_integer, validate_job_count
from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.workflow.builtin_samplers import Sampler, run_sampler
from bayeszoo.inference.workflow.user_model import as_model

RANKED_DRAWS = 100  # thinned, so that they are nearly independent
CHAIN_LENGTH = 500  # when the sampler is bz.fit
FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Displayed):
    """For each quantity, the rank of its true value among the posterior draws of each simulation.

    The `ranks` are uniform on (0, 1) if the sampler is right.
    """

    model: Model
    ranks: dict[str, np.ndarray]
    seed: int

    @cached_property
    def p_values(self) -> dict[str, float]:
        """A bias moves the ranks, and a wrong width moves their distance from the middle."""

        def compute_p_value(ranks: np.ndarray) -> float:
            tests = (cramervonmises(values, "uniform") for values in (ranks, np.abs(2 * ranks - 1)))
            return min(2 * min(float(test.pvalue) for test in tests), 1.0)

        return {name: compute_p_value(ranks) for name, ranks in self.ranks.items()}

    @property
    def worst_first(self) -> list[str]:
        return sorted(self.p_values, key=self.p_values.__getitem__)

    @property
    def passed(self) -> bool:
        return min(self.p_values.values()) > FALSE_ALARM_RATE / len(self.ranks)

    @property
    def headline(self) -> str:
        worst = self.worst_first[0]
        return (
            f"Calibration {'passed' if self.passed else 'FAILED'} over {len(self.ranks[worst]):,} "
            f"simulations: the least uniform ranks are those of {worst} "
            f"(p = {self.p_values[worst]:.2g}, limit {FALSE_ALARM_RATE / len(self.ranks):.2g})."
        )

    @property
    def tables(self) -> list[TextTable]:
        return [
            TextTable(
                ["quantity", "p-value"],
                [[name, f"{self.p_values[name]:.2g}"] for name in self.worst_first[:20]],
            )
        ]


def calibrate(
    model: Model, sampler: Sampler = None, simulations: int = 200, seed: int = 0, jobs: int = 1
) -> Calibration:
    """Test a sampler by simulation-based calibration, which needs no exact answer.

    Each simulation draws parameters from the prior and data from them, fits, and ranks the true
    values among the draws.

    Args:
        model: It supplies the predictors and the priors.
        sampler, jobs: As in `bz.audit`.

    Returns:
        A Calibration, with `passed`, `ranks` and `p_values`.

    >>> bz.calibrate(bz.LinearRegression.example(), simulations=20).passed
    True
    """
    model = as_model(model)
    streams = create_rng(seed).spawn(validate_integer("simulations", simulations, minimum=20))
    tasks = (delayed(_simulate_ranks)(model, sampler, stream) for stream in streams)
    simulated_ranks = list(
        track_progress(
            Parallel(validate_job_count(jobs), return_as="generator")(tasks),
            "Calibration",
            len(streams),
        )
    )
    return Calibration(
        model,
        {name: np.array([run[name] for run in simulated_ranks]) for name in simulated_ranks[0]},
        seed,
    )


def _simulate_ranks(model: Model, sampler: Sampler, rng: np.random.Generator) -> dict[str, float]:
    """Simulate a data set, fit it, and return the randomized rank of each true scalar."""
    truth = model.sample_prior(1, rng)
    simulated_model = model.with_observed(
        model.simulate_observations(truth, np.arange(model.n), rng)[0]
    )
    sample = run_sampler(sampler, simulated_model, int(rng.integers(2**30)), CHAIN_LENGTH)
    draws = flatten_draws(sample.draws, RANKED_DRAWS)
    truth_and_draws = {
        name: np.concatenate([truth[name], draws[name]]) for name in model.layout.shapes
    }
    # Returning the prior would rank every parameter perfectly, but not the likelihood.
    log_likelihood = simulated_model.compute_log_likelihood(
        truth_and_draws, subsample_rows(model.n)
    ).sum(axis=-1)
    quantities = simulated_model.compute_scalars(truth_and_draws) | {
        "log likelihood": log_likelihood.round(9)
    }
    return {
        name: float(
            (np.sum(values < values[0]) + rng.random() * np.sum(values == values[0])) / len(values)
        )
        for name, values in quantities.items()
    }
