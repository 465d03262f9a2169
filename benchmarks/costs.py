"""Each command at ten times its usual size: its CPU time, and how long it can miss a Ctrl-C.

python benchmarks/costs.py [WORD ...] runs the commands that contain every word.
"""

import contextlib
import io
import signal
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from printing import print_header, print_row

from bayeszoo.cli import main

NEW_ROWS = 10_000
# The command, and its table's rows and features. Usual is 1,000 rows, or 150 for a curve.
JOBS = [
    ("coin t.csv --column label", 10**6, 1),
    ("classify t.csv --label label --exclude y --predict new.csv", 10_000, 2),
    ("classify t.csv --label label --exclude y --save fit.nc", 10_000, 10),
    ("predict fit.nc new.csv", 10_000, 10),
    ("classify t.csv --label label --exclude y --model gp --predict new.csv", 1500, 2),
    ("classify t.csv --label label --exclude y --model network --predict new.csv", 1500, 2),
    ("regress t.csv --response y --exclude label --predict new.csv", 10_000, 10),
    ("regress t.csv --response y --exclude label --model gp --predict new.csv", 1500, 2),
    ("regress t.csv --response y --exclude label --model network --predict new.csv", 1500, 2),
    ("cluster t.csv --exclude y --predict new.csv", 10_000, 2),
]


def simulate_table(rows: int, features: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) + 5 * rng.integers(-1, 2, size=(rows, 1))
    label = np.where((X[:, 0] > 0) ^ (rng.random(rows) < 0.1), "yes", "no")
    y = np.sin(X[:, 0] / 2) + rng.normal(0, 0.3, rows)
    return pd.DataFrame(X).add_prefix("x").assign(label=label, y=y)


def measure_command(command: str) -> tuple[int, float, float]:
    """The exit status, the CPU seconds, and the longest interval without a handled signal."""
    signal_times = [time.process_time()]
    signal.signal(signal.SIGALRM, lambda *_: signal_times.append(time.process_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    with contextlib.redirect_stdout(io.StringIO()):
        status = main(command.split())
    signal.setitimer(signal.ITIMER_REAL, 0)
    return status, signal_times[-1] - signal_times[0], np.diff(signal_times).max()


if __name__ == "__main__":
    print_header("Command", "Rows × features", "Exit status", "CPU s", "Longest signal latency, s")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for command, rows, features in JOBS:
            if all(word in command for word in sys.argv[1:]):
                simulate_table(rows, features).to_csv("t.csv", index=False)
                simulate_table(NEW_ROWS, features).to_csv("new.csv", index=False)
                status, seconds, max_signal_latency = measure_command(command)
                print_row(
                    f"`{command}`",
                    f"{rows:,} × {features}",
                    status,
                    round(seconds),
                    round(max_signal_latency, 1),
                )
