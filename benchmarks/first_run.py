"""CPU seconds of the README's commands with nothing compiled, beside a minimal PyMC script.

Each command runs twice, the first time with empty numba and PyTensor caches. The difference is
what it spends on compiling. Words choose the commands that contain one of them.

    python benchmarks/first_run.py [WORD ...]
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from interfaces import PYMC_COIN, build_environment
from printing import format_number, print_header, print_row

IRIS = Path(__file__).parents[1] / "tests" / "data" / "iris.csv"
COMMANDS = [
    "bayeszoo classify iris.csv --label species",
    "bayeszoo classify iris.csv --label species --model line",
    "bayeszoo lectures",
]


def measure_cpu_seconds(command: str, directory: Path, cache: str) -> float:
    """Of the command and its child processes."""
    program, *arguments = shlex.split(command)
    argv = [Path(sys.executable).with_name(program), *arguments]
    before = os.times()
    subprocess.run(
        argv, cwd=directory, env=build_environment(cache), capture_output=True, check=True
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def measure_cold_and_warm(command: str, directory: Path) -> tuple[float, float]:
    with TemporaryDirectory() as cache:
        return measure_cpu_seconds(command, directory, cache), measure_cpu_seconds(
            command, directory, cache
        )


def main() -> None:
    chosen = [c for c in COMMANDS if any(word in c for word in sys.argv[1:] or [""])]
    print_header("Command", "First run", "Second run", "Compiling", "First run ÷ PyMC's")
    with TemporaryDirectory() as name:
        directory = Path(name)
        shutil.copy(IRIS, directory)
        (directory / "pymc_coin.py").write_text(PYMC_COIN)
        # Python compiles a library's bytecode once, which would be charged to the baseline alone.
        measure_cpu_seconds(
            "python -c 'import pymc, nutpie, arviz_plots'", directory, f"{name}/cache"
        )
        baseline = None
        for command in ["python pymc_coin.py", *chosen]:
            first, second = measure_cold_and_warm(command, directory)
            baseline = baseline or first
            print_row(
                f"`{command}`",
                *map(format_number, (first, second, first - second, first / baseline)),
            )


if __name__ == "__main__":
    main()
