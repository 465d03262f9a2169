"""The accuracy and the cost of `bz.evidence` on PyMC models.

    python benchmarks/evidence.py accuracy benchmarks/funnels.py
    python benchmarks/evidence.py speed benchmarks/applied.py --rscript Rscript

The file defines CASES, a dict of name -> (function that builds a pm.Model, true log evidence or
None, any comment), and may say in TRUTH_ERROR how good the truths are. A pm.Potential is taken as
likelihood. Everything runs on one core.
"""

import argparse
import logging
import runpy
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import process_time

import numpy as np
import pymc as pm
from bridgesampling import run_r_bridge_sampler
from printing import print_header, print_row
from threadpoolctl import threadpool_limits

import bayeszoo as bz

ROUNDING = 5e-7
estimate_evidence = partial(bz.evidence, potentials="likelihood")
sample = partial(pm.sample, chains=4, cores=1, progressbar=False, random_seed=0)


def time_call[T](function: Callable[..., T], *args: object, **options: object) -> tuple[T, float]:
    start = process_time()
    return function(*args, **options), process_time() - start


def benchmark_accuracy(cases: dict, runs: int, first_seed: int, truth_error: float) -> None:
    print_header("Case", "Method", "RMSE", "Mean error", "Within 2 errors", "Largest z", "Refused")
    scores = []
    for number, (name, (build, truth, _)) in enumerate(cases.items()):
        results = []
        # No two cases share a seed, or similar models would share their luck.
        for seed in range(first_seed + number * runs, first_seed + (number + 1) * runs):
            with suppress(bz.EvidenceError):
                results.append(estimate_evidence(build(), seed=seed))
        if truth is None or not results:
            print_row(name, *[""] * 5, runs - len(results))
            scores += [] if truth is None else [np.inf] * runs
            continue
        residuals = np.array([item.log_evidence - truth for item in results])
        errors = np.array([item.error for item in results])
        distances = abs(residuals) / np.hypot(errors, truth_error)
        scores += [*distances, *[np.inf] * (runs - len(results))]
        print_row(
            name,
            ", ".join(sorted({item.method.split()[0] for item in results})),
            f"{np.sqrt(np.mean(residuals**2)):.4f}",
            f"{errors.mean():.4f}",
            f"{(distances <= 2).sum()}/{runs}",
            f"{distances.max():.1f}",
            runs - len(results),
        )
    print(f"\n{len(scores)} runs. A refusal is a miss, and each error includes {truth_error:g}.")
    for width in (1, 2, 3, 4):
        print(f"- Within {width} errors: {np.mean(np.array(scores) <= width):.1%}")


def benchmark_speed(cases: dict, rscript: str | None) -> None:
    """CPU time of a second call, on a rebuilt model. The first, cut short, fills the caches."""
    in_r = ["Then R, s", "÷ both", "R's error", "R's gap"] if rscript else []
    print_header("Case", "Error", "CPU s", "pm.sample, s", "÷ pm.sample", *in_r)
    ratios = []
    for name, (build, _, _) in cases.items():
        with suppress(bz.EvidenceError):
            estimate_evidence(build(), max_seconds=5)
        result, evidence_seconds = time_call(estimate_evidence, build(), seed=1)
        sample(5, tune=5, model=build(), compute_convergence_checks=False)
        idata, sampling_seconds = time_call(sample, model=build())
        ratios.append(evidence_seconds / sampling_seconds)
        cells = [
            f"{result.error:.4f}",
            f"{evidence_seconds:.2f}",
            f"{sampling_seconds:.1f}",
            f"{evidence_seconds / sampling_seconds:.2f}",
        ]
        if rscript:
            estimate, error, seconds = run_r_bridge_sampler(rscript, build(), idata)
            cells += [
                f"{seconds:.1f}",
                f"{evidence_seconds / (sampling_seconds + seconds):.2f}",
                f"{error:.4f}",
            ]
            cells.append(f"{estimate - result.log_evidence:+.3f}")
        print_row(name, *cells)
    print(f"\nGeometric mean against pm.sample: {np.exp(np.log(ratios).mean()):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["accuracy", "speed"])
    parser.add_argument("cases", help="a Python file that defines CASES")
    parser.add_argument("--only", nargs="+", help="case names")
    parser.add_argument("--skip", nargs="+", default=[], help="case names")
    parser.add_argument("--seed", type=int, default=1_000_000, help="accuracy: the first seed")
    parser.add_argument("--runs", type=int, default=10, help="accuracy: runs a case")
    parser.add_argument("--rscript", help="speed: an Rscript that has bridgesampling")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    threadpool_limits(1)
    names = runpy.run_path(options.cases)
    cases = names["CASES"]
    if unknown := {*(options.only or ()), *options.skip} - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    cases = {name: cases[name] for name in options.only or cases if name not in options.skip}
    if options.mode == "accuracy":
        benchmark_accuracy(cases, options.runs, options.seed, names.get("TRUTH_ERROR", ROUNDING))
    else:
        benchmark_speed(cases, options.rscript)


if __name__ == "__main__":
    main()
