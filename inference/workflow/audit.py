"""Run samplers over models with known answers, and score them."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from bayeszoo.inference.core.model import Model
from bayeszoo.inference.utils.display import Displayed, TextTable
from bayeszoo.inference.utils.progress import track_progress
from bayeszoo.inference.utils.subprocesses import IsolatedError, call_isolated
from bayeszoo.inference.workflow.builtin_samplers import Sampler, run_sampler
from bayeszoo.inference.workflow.check import check_draws

type Outcome = Literal["pass", "unverified", "fail", "crash", "timeout"]
"""A run is unverified if its chains look converged, but the model has no exact answer."""


class Score(NamedTuple):
    """`worst_z` is NaN where there is no exact answer. `seconds` includes compilation."""

    sampler: str
    model: str
    outcome: Outcome
    worst_z: float = np.nan
    effective_draws: float = np.nan
    seconds: float = np.nan
    detail: str = ""


@dataclass(frozen=True, repr=False)
class Scorecard(Displayed):
    rows: list[Score]
    seed: int
    timeout: float

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Score]:
        return [row for row in self.rows if row.outcome not in ("pass", "unverified")]

    def get_scores(self, sampler: str) -> list[Score]:
        """Return the rows of the sampler named `sampler`."""
        return [row for row in self.rows if row.sampler == sampler]

    @property
    def samplers(self) -> list[str]:
        return list(dict.fromkeys(row.sampler for row in self.rows))

    @property
    def headline(self) -> str:
        counts = []
        for name in self.samplers:
            outcomes = Counter(row.outcome for row in self.get_scores(name))
            unverified = outcomes.pop("unverified", 0)
            suffix = f" ({unverified} more unverified)" if unverified else ""
            counts.append(f"{name} {outcomes['pass']} of {outcomes.total()}{suffix}")
        return f"Models passed: {', '.join(counts)}."

    @property
    def tables(self) -> list[TextTable]:
        def format_row(row: Score) -> list[str]:
            ess_per_second = row.effective_draws / row.seconds
            return [
                row.model,
                row.outcome,
                "" if np.isnan(row.worst_z) else f"{row.worst_z:.1f}",
                "" if np.isnan(ess_per_second) else f"{ess_per_second:,.1f}",
            ]

        header = ["result", "worst |z|", "effective draws a second"]
        return [
            TextTable([name, *header], list(map(format_row, self.get_scores(name))))
            for name in self.samplers
        ]


def score_all(
    samplers: Mapping[str, Sampler],
    models: Mapping[str, Model],
    seed: int,
    timeout: float,
    jobs: int,
) -> Scorecard:
    """Score every sampler on every model, `jobs` at a time, with `timeout` seconds for each."""
    tasks = [
        delayed(_score_in_subprocess)(sampler_name, sampler, model_name, model, seed, timeout)
        for sampler_name, sampler in samplers.items()
        for model_name, model in models.items()
    ]
    rows = Parallel(jobs, prefer="threads", return_as="generator")(tasks)
    return Scorecard(list(track_progress(rows, "Audit", len(tasks))), seed, timeout)


def _score_in_subprocess(
    sampler_name: str, sampler: Sampler, model_name: str, model: Model, seed: int, timeout: float
) -> Score:
    """Run `_score_sampler` in a subprocess, and record a crash or timeout as its outcome."""
    try:
        return call_isolated(
            partial(_score_sampler, sampler_name, sampler, model_name, model, seed), timeout
        )
    except (IsolatedError, TimeoutError) as error:
        outcome: Outcome = "timeout" if isinstance(error, TimeoutError) else "crash"
        return Score(sampler_name, model_name, outcome, detail=str(error))


def _score_sampler(
    sampler_name: str, sampler: Sampler, model_name: str, model: Model, seed: int
) -> Score:
    """Time one run of `sampler` on `model`, and check its draws."""
    # Imports and graph construction are excluded from the timing.
    import arviz_stats.base  # noqa: F401

    if sampler is not None:
        model.pymc  # noqa: B018
    start_time = time.perf_counter()
    sample = run_sampler(sampler, model, seed)
    seconds = time.perf_counter() - start_time
    check = check_draws(model, sample.draws, sample.divergences)
    min_ess = min((row.ess_bulk for row in check.diagnostics), default=np.nan)
    outcome: Outcome = "unverified" if check.no_exact else "pass"
    if not check.passed:
        outcome = "fail"
    return Score(
        sampler_name,
        model_name,
        outcome,
        check.worst_z,
        min_ess,
        seconds,
        "" if check.passed else check.problems[0],
    )
