"""Whole-process time and peak memory of every feature, through each interface.

The first run of each starts from empty numba and PyTensor caches, and the second does not.

    python benchmarks/interfaces.py [--warm-only] [WORD ...]
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from printing import format_number, print_header, print_row
from sklearn.datasets import load_breast_cancer

from bayeszoo.models.registry import ZOO
from shapes import generate_square

MODELS = Path(__file__).parents[1] / "models"
PYMC_COIN = """import pymc as pm
with pm.Model() as model:
    pm.Bernoulli("y", pm.Beta("mu", 1, 1), observed=[1, 0, 1, 1, 0, 0, 1])
if __name__ == "__main__":
    print(pm.sample(chains=4, model=model, progressbar=False)["posterior"]["mu"].mean())
"""
PYMC_REGRESSION = """import pandas as pd, pymc as pm
table = pd.read_csv("curve_100000.csv")
with pm.Model():
    w = pm.Normal("w", 0, 10, shape=2)
    pm.Normal("y", w[0] + w[1] * table.x.values, pm.HalfNormal("s", 5), observed=table.y.values)
    print(pm.sample(chains=4, progressbar=False)["posterior"]["w"].mean())
"""
API = """import sys, numpy as np, bayeszoo as bz
from bayeszoo.models.examples import noisy_points
X, y = noisy_points(int(sys.argv[1]), seed=2027)
models = {"learned": bz.NoisyClassifier(X, y), "fixed": bz.NoisyClassifier(X, y, 0.1)}
fit = bz.fit(models["learned"])
assert fit.check.passed
print(bz.compare(models), bz.point_estimates(fit), bz.decide(fit, X=X), bz.suspects(fit))
"""
COMMANDS = [
    "python pymc_coin.py",
    "bayeszoo --help",
    "bayeszoo coin 1011001 --exact --no-report",
    "bayeszoo coin 1011001 --no-report",
    "bayeszoo coin 1011001",
    "bayeszoo coin 1011001 --fair --prior 1,1 --prior 5,5",
    "bayeszoo coin tosses_10000000.csv",
    "bayeszoo classify plane_200.csv --label y --model line --exact --no-report",
    "bayeszoo classify plane_200.csv --label y --no-report --save fit.nc",
    "bayeszoo classify plane_200.csv --label y",
    "bayeszoo classify plane_10000.csv --label y",
    "bayeszoo classify plane_100000.csv --label y",
    "bayeszoo classify plane_1000000.csv --label y --model line --exact --no-report",
    "bayeszoo classify cancer.csv --label target",
    "bayeszoo predict fit.nc plane_100000.csv",
    "bayeszoo classify plane_200.csv --label y --model gp",
    "bayeszoo classify plane_200.csv --label y --model network",
    "python pymc_regression.py",
    "bayeszoo regress curve_100000.csv --response y --no-report",
    "bayeszoo regress curve_200.csv --response y --model gp",
    "bayeszoo regress curve_200.csv --response y --model network",
    "bayeszoo cluster curve_200.csv",
    'bayeszoo effects search.csv "time ~ size * colour + (1|person)"',
    "bayeszoo evidence pymc_coin.py --no-report",
    "bayeszoo audit --models Coin,NoisyClassifier",
    "bayeszoo lectures",
    "python api.py 200",
    "python api.py 20000",
    *(f"python models/{script}.py" for script in ZOO.values()),
]


def write_inputs(directory: Path) -> None:
    rng = np.random.default_rng(2027)
    for n in (200, 10**4, 10**5, 10**6):
        X, y = generate_square(n, 0.1, 2028)
        pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_csv(
            directory / f"plane_{n}.csv", index=False
        )
    for n in (200, 10**4, 10**5):
        x = rng.choice([-2, 0.5, 2], n) + rng.normal(0, 0.4, n)
        pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.2, n)}).to_csv(
            directory / f"curve_{n}.csv", index=False
        )
    (directory / "tosses_10000000.csv").write_text(
        "\n".join(["side", *rng.choice(["H", "T"], 10**7).tolist()])
    )
    load_breast_cancer(as_frame=True).frame.to_csv(directory / "cancer.csv", index=False)
    for name, text in (
        ("pymc_coin", PYMC_COIN),
        ("pymc_regression", PYMC_REGRESSION),
        ("api", API),
    ):
        (directory / f"{name}.py").write_text(text)
    (directory / "models").symlink_to(MODELS)
    (directory / "search.csv").symlink_to(MODELS.parent / "tests" / "data" / "search.csv")


def build_environment(cache: str | None) -> dict[str, str]:
    """Ours, with numba's and PyTensor's caches in the directory `cache` if there is one."""
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    return inherited | caches if cache else inherited


def measure_command(command: str, directory: Path, cache: str | None) -> tuple[float, float, int]:
    """Seconds, peak megabytes and exit status."""
    program, *arguments = shlex.split(command)
    # A child inherits its parent's peak, so a small process stands between.
    meter = "import os,subprocess as s,sys;p=s.Popen(sys.argv[1:],stdout=-3,stderr=-3)\n"
    meter += "_,status,use=os.wait4(p.pid,0);print(use.ru_maxrss,status>>8)"
    started = perf_counter()
    argv = [sys.executable, "-S", "-c", meter, Path(sys.executable).with_name(program), *arguments]
    printed = subprocess.check_output(argv, cwd=directory, env=build_environment(cache))
    peak, status = map(int, printed.split())
    return perf_counter() - started, peak / 1024, status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the commands that contain one of these")
    parser.add_argument("--warm-only", action="store_true", help="one run, with the usual caches")
    options = parser.parse_args()
    print_header("Command", "First run, s", "Second run, s", "Peak MB")
    with TemporaryDirectory() as name:
        write_inputs(Path(name))
        for index, command in enumerate(COMMANDS):
            if any(word in command for word in options.words or [""]):
                cache = None if options.warm_only else f"{name}/cache{index}"
                first = (
                    format_number(measure_command(command, Path(name), cache)[0]) if cache else ""
                )
                second, peak, status = measure_command(command, Path(name), cache)
                print_row(
                    f"`{command}`" + f" (exit {status})" * bool(status),
                    first,
                    format_number(second),
                    f"{peak:.0f}",
                )


if __name__ == "__main__":
    main()
