"""Compare the default Bayes factors with R's BayesFactor: values, errors and CPU time.

python benchmarks/bayes_factors.py [--rscript PATH]

It needs R with BayesFactor (conda-forge's r-bayesfactor), which also supplies the data: R's sleep,
ToothGrowth, mtcars, attitude, npk and CO2, and the puzzles of Hays (1994). Each side runs at its
defaults on one core, and is timed after a first call has loaded its code.
"""

import argparse
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import NamedTuple

import numpy as np
import pandas as pd
from printing import format_number, print_header, print_row
from threadpoolctl import threadpool_limits

import bayeszoo as bz
from bayeszoo.inference.workflow.compare import Comparison

REPEATS = 3
R_PROGRAM = """
suppressMessages(library(BayesFactor))
options(BFprogress = FALSE)
set.seed(0)
data(puzzles)
invisible(anovaBF(RT ~ shape * color, puzzles))
invisible(regressionBF(mpg ~ wt + hp, mtcars))
invisible(ttestBF(sleep$extra))
cat("BayesFactor", format(packageVersion("BayesFactor")), "on", R.version.string, "\\n")
run_case <- function(index, table, analysis, repeats) {
  write.csv(table, paste0("table", index, ".csv"), row.names = FALSE)
  seconds <- numeric(repeats)
  for (i in 1:repeats) seconds[i] <- sum(system.time(result <- analysis(table))[1:2])
  result <- cbind(extractBF(result, logbf = TRUE)[c("bf", "error")], seconds = median(seconds))
  write.csv(result, paste0("result", index, ".csv"))
}
"""


class Case(NamedTuple):
    """One analysis. `r_table` and `r_analysis` are R expressions, with the table as `d`."""

    name: str
    r_table: str
    r_analysis: str
    run_analysis: Callable[[pd.DataFrame], Comparison]
    repeats: int = REPEATS


def build_subsets_case(
    name: str, r_table: str, r_function: str, fixed: str, random: str = "", repeats: int = REPEATS
) -> Case:
    """Return a Case for the `fixed` formula, with a random intercept for `random` if it is set."""
    r_arguments = f"{fixed} + {random}, d, whichRandom = '{random}'" if random else f"{fixed}, d"
    run_analysis = partial(bz.all_subsets, f"{fixed} + (1|{random})" if random else fixed)
    return Case(name, r_table, f"{r_function}({r_arguments})", run_analysis, repeats)


CASES = [
    Case(
        "sleep: paired t",
        "unstack(sleep, extra ~ group)",
        "ttestBF(d$X2, d$X1, paired = TRUE)",
        lambda table: bz.t_test(table["X2"], table["X1"], paired=True),
    ),
    Case(
        "ToothGrowth: one-sided t",
        "unstack(ToothGrowth, len ~ supp)",
        "ttestBF(d$OJ, d$VC, nullInterval = c(0, Inf))[1]",
        lambda table: bz.t_test(table["OJ"], table["VC"], alternative="greater"),
    ),
    build_subsets_case("attitude: 6 covariates", "attitude", "regressionBF", "rating ~ ."),
    build_subsets_case("mtcars: 10 covariates", "mtcars", "regressionBF", "mpg ~ .", repeats=1),
    build_subsets_case(
        "ToothGrowth: 2 × 3",
        "transform(ToothGrowth, dose = factor(paste(dose, 'mg')))",
        "anovaBF",
        "len ~ supp * dose",
    ),
    build_subsets_case("puzzles: 2 × 2 within", "puzzles", "anovaBF", "RT ~ shape * color", "ID"),
    build_subsets_case(
        "npk: 2 × 2 × 2 in blocks",
        "transform(npk, N = factor(N == 1), P = factor(P == 1), K = factor(K == 1))",
        "anovaBF",
        "yield ~ N * P * K",
        "block",
    ),
    build_subsets_case(
        "CO2: 2 × 2 × 7 mixed, 5 rows dropped",
        "transform(CO2[-c(3, 20, 41, 42, 77), ], conc = factor(paste(conc, 'ppm')))",
        "anovaBF",
        "uptake ~ Type * Treatment * conc",
        "Plant",
        repeats=1,
    ),
    build_subsets_case(
        "mtcars: factor × covariate",
        "transform(mtcars, am = factor(am == 1))",
        "generalTestBF",
        "mpg ~ wt * am",
    ),
]


def run_r_cases(rscript: str, directory: Path) -> None:
    """Run every case with `rscript`, writing its table and its result to `directory`."""
    calls = [
        f"run_case({index}, {case.r_table}, function(d) {case.r_analysis}, {case.repeats})"
        for index, case in enumerate(CASES)
    ]
    (directory / "cases.R").write_text("\n".join([R_PROGRAM, *calls]))
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([rscript, "cases.R"], cwd=directory, env=environment, check=True)


def parse_terms(name: str, fixed_columns: set[str]) -> frozenset[frozenset[str]]:
    """Return the terms in the model `name` as sets, without those outside `fixed_columns`.

    R orders terms differently, and includes the random ones in a name.
    """
    all_terms = (frozenset(term.split(":")) for term in name.split(" + "))
    return frozenset(term for term in all_terms if term <= fixed_columns)


def format_percentage(error: float) -> str:
    return f"{100 * error:.2g}%" if error >= 1e-4 else "<0.01%"


def compare_with_r(case: Case, table: pd.DataFrame, r_results: pd.DataFrame) -> list[str]:
    """Time `case` on `table`, and return a row of cells that compares it with `r_results`."""
    times = []
    for _ in range(REPEATS + 1):
        start_time = process_time()
        result = case.run_analysis(table)
        factors = {
            name: result.bayes_factor(name, result.null)
            for name in result.models
            if name != result.null
        }
        times.append(process_time() - start_time)
    if len(factors) > 1:
        fixed = {part for name in factors for part in name.split(" + ")}
        names = {parse_terms(name, fixed): name for name in r_results.index}
        r_results = r_results.loc[[names.pop(parse_terms(name, fixed)) for name in factors]]
        assert not names, f"only R has the models {list(names.values())}"
    log_factors, errors = np.transpose(list(factors.values()))
    differences = np.abs(log_factors - r_results["bf"].to_numpy())
    best_index = log_factors.argmax()
    seconds = np.median(times[1:])  # the first call is a warm-up
    r_seconds = r_results["seconds"].iloc[0]
    return [
        case.name,
        f"{len(factors):,}",
        f"{log_factors[best_index]:.4f} / {r_results['bf'].iloc[best_index]:.4f}",
        f"{format_percentage(errors.max())} / {format_percentage(r_results['error'].max())}",
        f"{differences.max():.4f}",
        f"{format_number(seconds)} / {format_number(r_seconds)}",
        format_number(r_seconds / seconds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    threadpool_limits(1)
    with TemporaryDirectory() as name:
        directory = Path(name)
        run_r_cases(parser.parse_args().rscript, directory)
        paired_headings = "Best log BF₁₀", "Largest error"
        print_header(
            "Data (ours / R's)",
            "Models",
            *paired_headings,
            "Largest gap in log",
            "CPU s",
            "Times faster",
        )
        for index, case in enumerate(CASES):
            r_results = pd.read_csv(directory / f"result{index}.csv", index_col=0)
            print_row(
                *compare_with_r(case, pd.read_csv(directory / f"table{index}.csv"), r_results)
            )


if __name__ == "__main__":
    main()
