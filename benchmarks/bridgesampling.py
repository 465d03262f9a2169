"""R's bridgesampling on the draws of a PyMC model, whose log density it asks for through a pipe."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pymc as pm
from xarray import DataTree

from bayeszoo.inference.general.estimator import GraphEstimator, use_estimator_settings

SCRIPT = """
suppressMessages(library(bridgesampling))
answers <- file("stdin", "r")
numbers <- readBin("draws", "double", file.size("draws") / 8)
draws <- matrix(numbers, ncol = as.integer(commandArgs(TRUE)), byrow = TRUE)
colnames(draws) <- paste0("x", seq_len(ncol(draws)))
bound <- setNames(rep(Inf, ncol(draws)), colnames(draws))
waiting <- 0
ask <- function(point, data) {
  start <- sum(proc.time()[1:2])
  writeBin(unname(point), "point")
  cat("?\\n")
  flush(stdout())
  answer <- as.numeric(readLines(answers, 1))
  waiting <<- waiting + sum(proc.time()[1:2]) - start
  answer
}
set.seed(0)
took <- system.time({
  found <- bridge_sampler(draws, log_posterior = ask, data = NULL, lb = -bound, ub = bound,
                          silent = TRUE)
  error <- error_measures(found)$cv
})
cat(sprintf("%.6f", c(found$logml, error, sum(took[1:2]) - waiting)), "\\n")
"""


@use_estimator_settings()
def run_r_bridge_sampler(
    rscript: str, model: pm.Model, idata: DataTree
) -> tuple[float, float, float]:
    """The log evidence, its error, and R's CPU seconds. The log density is given to R for free."""
    target = GraphEstimator(model, "likelihood").interpreted.target
    # R fits its proposal to the first half of the rows, so these hold half of every chain.
    chains = {item.name: idata.posterior[item.name].values for item in model.free_RVs}
    draws = target.encode_values(
        {name: np.concatenate(np.vstack(np.split(x, 2, axis=1))) for name, x in chains.items()}
    )
    with TemporaryDirectory() as name:
        directory = Path(name)
        draws.tofile(directory / "draws")
        (directory / "bridge.R").write_text(SCRIPT)
        with subprocess.Popen(
            [rscript, "bridge.R", str(target.size)],
            cwd=directory,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as r:
            while (line := r.stdout.readline()) == "?\n":
                point = np.fromfile(directory / "point")
                print(target.evaluate_log_density(point[None])[0], file=r.stdin, flush=True)
    estimate, error, seconds = map(float, line.replace("NA", "nan").split() or ["nan"] * 3)
    return estimate, error, seconds
