"""The noisy classifier beyond two features, and the accuracy of its tempered evidence.

python benchmarks/many_features.py evidence | sampling
"""

import argparse
import warnings
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from printing import format_number, print_header, print_row
from sklearn import datasets
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from references import compute_embedded_reference
from shapes import generate_square

DATA_DIRECTORY = Path(__file__).parents[1] / "tests" / "data"
EPSILON_BY_TABLE = {"separable": 0, "noisy": None, "lattice": 0.1, "xor": None, "iris": None}
RUNS_PER_TABLE = 20
RUNS_BY_DIMENSION = {10: 20, 30: 6}


class EvidenceCase(NamedTuple):
    """A model, its exact log evidence, and the number of seeds at which to estimate it."""

    model: bz.NoisyClassifier
    log_evidence: float
    run_count: int


def build_evidence_cases() -> dict[str, EvidenceCase]:
    """Build two-feature tables, and planar data embedded in more dimensions."""
    cases = {}
    for name, epsilon in EPSILON_BY_TABLE.items():
        frame = pd.read_csv(DATA_DIRECTORY / f"{name}.csv")
        model = bz.NoisyClassifier(frame.iloc[:, :2], frame.iloc[:, 2], epsilon)
        cases[f"{name}.csv"] = EvidenceCase(model, model.exact().log_evidence, RUNS_PER_TABLE)
    X, y = generate_square(200, 0.1, 2027)
    for dimension, run_count in RUNS_BY_DIMENSION.items():
        basis, reference = compute_embedded_reference(X, y, dimension, np.zeros(2))
        model = bz.NoisyClassifier(X @ basis, y, standardize=False)
        name = f"200 points on a plane in {dimension} features"
        cases[name] = EvidenceCase(model, reference.log_evidence, run_count)
    return cases


def benchmark_evidence() -> None:
    """Print the accuracy, error coverage and CPU time of the tempered evidence estimator."""
    cases = build_evidence_cases()
    print_header(
        "Data", "Runs", "RMSE", "Largest miss", "Mean error bar", "Within 2 errors", "CPU s a run"
    )
    for case_index, (name, case) in enumerate(cases.items()):
        start_time = process_time()
        estimates = [
            bz.evidence(case.model, seed=1000 * case_index + run_index, method="tempering")
            for run_index in range(case.run_count)
        ]
        log_evidences = np.array([estimate.log_evidence for estimate in estimates])
        reported_errors = np.array([estimate.error for estimate in estimates])
        absolute_errors = np.abs(log_evidences - case.log_evidence)
        print_row(
            name,
            case.run_count,
            f"{np.sqrt(np.mean(absolute_errors**2)):.3f}",
            f"{absolute_errors.max():.3f}",
            f"{reported_errors.mean():.3f}",
            np.sum(absolute_errors < 2 * reported_errors),
            format_number((process_time() - start_time) / case.run_count),
        )


def benchmark_sampling() -> None:
    """Print the effective draws per second of `bz.fit` and of SMC, for the worst scalar.

    No posterior mean is known exactly here, so a long run of `bz.fit` is the reference.
    """
    from samplers import create_bayeszoo_sampler, create_smc_sampler, repeat_sampler

    rng = np.random.default_rng(2027)
    X = rng.normal(size=(500, 10)) + 0.7 * rng.normal(size=(500, 1))
    y = (X @ rng.normal(size=10) > 0.5) != (rng.random(500) < 0.1)
    tables = {
        "10 correlated features, n = 500": (X, y),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    }
    print_header(
        "Data",
        "bz.fit, s",
        "Its draws a second",
        "SMC, s",
        "SMC's, against the truth",
        "SMC's, against its own mean",
    )
    for name, data in tables.items():
        model = bz.NoisyClassifier(*data)
        scalars = model.compute_scalars(bz.fit(model, 30_000, seed=999).draws).values()
        reference_means = np.array([values.mean() for values in scalars])
        variances = np.array([values.var() for values in scalars])
        cells = []
        for prepare_sampler in (create_bayeszoo_sampler, create_smc_sampler):
            runs = repeat_sampler(prepare_sampler(model), model, min_seconds=15, min_runs=6)
            mean_squared_errors = np.mean((runs.means - reference_means) ** 2, axis=0)
            cells += [runs.seconds, (variances / mean_squared_errors).min() / runs.seconds]
        # `runs` is now that of SMC.
        cells.append((variances / runs.means.var(axis=0, ddof=1)).min() / runs.seconds)
        print_row(name, *map(format_number, cells))


BENCHMARKS = {"evidence": benchmark_evidence, "sampling": benchmark_sampling}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(BENCHMARKS))
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    BENCHMARKS[parser.parse_args().part]()
