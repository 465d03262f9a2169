"""The CPU time of the linear classifiers' exact posteriors, on one core.

python benchmarks/exact.py
"""

import gc
import resource
from time import process_time

import numpy as np
from printing import format_number, print_header, print_row
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from shapes import SHAPES, generate_square


def measure_seconds(function, *arguments, repeats: int = 3) -> float:
    """Return the median CPU time of `function(*arguments)` over `repeats` calls."""
    durations = []
    for _ in range(repeats):
        gc.collect()  # a model and its exact posterior form a reference cycle
        start_time = process_time()
        function(*arguments)
        durations.append(process_time() - start_time)
    return float(np.median(durations))


def compute_exact_posterior(X, y):
    return bz.NoisyClassifier(X, y).exact()


def main() -> None:
    threadpool_limits(1)
    compute_exact_posterior(*generate_square(100, 0.1, 0)).predict([[0, 0]])  # compiles the kernels
    print_header("10⁶ points, 10% noise", "Exact evidence, s", "LogisticRegression.fit, s", "Ratio")
    for name, generate_data in SHAPES.items():
        data = generate_data(10**6, 0.1, 2027)
        exact_seconds = measure_seconds(compute_exact_posterior, *data)
        baseline_seconds = measure_seconds(LogisticRegression().fit, *data)
        ratio = exact_seconds / baseline_seconds
        print_row(
            name, format_number(exact_seconds), format_number(baseline_seconds), f"{ratio:.1f}"
        )
    max_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\nPeak memory of the whole process: {max_memory_mb:.0f} MB")

    print_header("Task", "s")
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 200)] * 2), axis=-1).reshape(-1, 2)
    for row_count, noise in ((12, 0.1), (200, 0.1), (2000, 0.1), (100, 0.5)):
        exact = compute_exact_posterior(*generate_square(row_count, noise, 2027))
        seconds = measure_seconds(exact.predict, grid)
        print_row(
            f"Predict a 200 × 200 grid, n = {row_count:,}, {noise:.0%} noise",
            format_number(seconds),
        )
    for row_count in (2000, 20_000):
        data = generate_square(row_count, 0.5, 2027)
        seconds = measure_seconds(compute_exact_posterior, *data, repeats=1)
        print_row(f"Evidence of pure-noise labels, n = {row_count:,}", format_number(seconds))


if __name__ == "__main__":
    main()
