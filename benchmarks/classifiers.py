"""The default classifier beside logistic regression, Neal's line alone and cleanlab.

python benchmarks/classifiers.py clean | flipped | speed [TABLE ...]

A TABLE is a group ("tuning", "unseen", "separable", "classes") or a name such as MASS::cats.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from printing import format_number, print_header, print_row
from public_labels import (
    MANY_CLASSES,
    TUNING,
    UNSEEN,
    Table,
    load_nearly_separable_tables,
    load_r_tables,
)
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import bayeszoo as bz

MAX_TRAINING_ROWS, MAX_LOSS_RATIO, FLIPPED = 1000, 1.02, 0.1


def iterate_tables(names: list[str]) -> Iterator[Table]:
    groups = {"tuning": TUNING, "unseen": UNSEEN, "classes": MANY_CLASSES}
    all_tables = TUNING | UNSEEN | MANY_CLASSES
    for name in names:
        if name == "separable":
            yield from load_nearly_separable_tables()
        else:
            yield from load_r_tables(groups.get(name) or {name: all_tables[name]})


def iterate_folds(y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each half predicts the other."""
    for train, test in StratifiedKFold(2, shuffle=True, random_state=0).split(y, y):
        yield np.random.default_rng(0).permutation(train)[:MAX_TRAINING_ROWS], test


def build_logistic(tuned: bool = False):
    peer = LogisticRegressionCV(scoring="neg_log_loss") if tuned else LogisticRegression()
    return make_pipeline(StandardScaler(), peer.set_params(max_iter=1000))


def find_suspect_rows(estimator: bz.BayesianClassifier) -> np.ndarray:
    return bz.suspects(estimator.fit_).sort_index().p_flipped.to_numpy() > 0.5


def predict_out_of_sample(X: np.ndarray, y: np.ndarray, tuned: bool = False) -> np.ndarray:
    return cross_val_predict(build_logistic(tuned), X, y, method="predict_proba")


def format_miss(text: str, missed: bool) -> str:
    return f"**{text}**" if missed else text


def benchmark_clean(names: list[str]) -> None:
    """The labels as published. Past two classes there is no line."""
    scores = "Log loss: default", "logistic", "line", "÷ the better"
    print_header(
        "Table", "Rows × features", *scores, "Accused: default", "line", "cleanlab", "Favoured"
    )
    for name, X, y in iterate_tables(names):
        losses, counts, favoured = np.zeros(3), np.zeros(3, int), []
        is_binary = y.max() == 1
        for train, test in iterate_folds(y):
            ours, line = bz.BayesianClassifier(), bz.BayesianClassifier(model="line", radius=3)
            for index, item in enumerate(
                [ours, build_logistic(), line.set_params(draws=500)][: 2 + is_binary]
            ):
                probabilities = item.fit(X[train], y[train]).predict_proba(X[test])
                losses[index] += log_loss(y[test], probabilities, normalize=False) / len(y)
            issues = find_label_issues(
                y[train], predict_out_of_sample(X[train], y[train]), n_jobs=1
            )
            counts += [
                find_suspect_rows(ours).sum(),
                is_binary and find_suspect_rows(line).sum(),
                issues.sum(),
            ]
            favoured.append(ours.fit_.model.favoured.replace("_", " "))
        ratio = losses[0] / losses[1 : 2 + is_binary].min()
        print_row(
            name,
            f"{len(X):,} × {X.shape[1]}",
            *(f"{loss:.3f}" if loss else "" for loss in losses),
            format_miss(f"{ratio:.3f}", ratio > MAX_LOSS_RATIO),
            format_miss(counts[0], counts[0] > 0.01 * min(len(X), 2 * MAX_TRAINING_ROWS)),
            counts[1] if is_binary else "",
            counts[2],
            ", ".join(dict.fromkeys(favoured)),
        )


def benchmark_flipped(names: list[str]) -> None:
    """A tenth of each half's labels are replaced at random, and each method looks for them."""
    ranking = "Average precision: default", "cleanlab", "tuned"
    print_header("Table", "Flipped", *ranking, "Accused, rightly + wrongly: default", "cleanlab")
    for name, X, true in iterate_tables(names):
        rng, classes = np.random.default_rng(2027), true.max() + 1
        flips = rng.random(len(X)) < FLIPPED
        y = (true + flips * rng.integers(1, classes, len(X))) % classes
        precisions, counts, total = np.zeros(3), np.zeros((2, 2), int), 0
        for rows, _ in iterate_folds(y):
            ours = bz.BayesianClassifier().fit(X[rows], y[rows])
            probabilities = [
                predict_out_of_sample(X[rows], y[rows], tuned) for tuned in (False, True)
            ]
            ranks = [np.argsort(bz.suspects(ours.fit_).index)]
            ranks += [get_label_quality_scores(y[rows], item) for item in probabilities]
            precisions += [average_precision_score(flips[rows], -item) / 2 for item in ranks]
            flagged = np.array(
                [find_suspect_rows(ours), find_label_issues(y[rows], probabilities[0], n_jobs=1)]
            )
            counts += flagged.astype(int) @ np.column_stack([flips[rows], ~flips[rows]])
            total += flips[rows].sum()
        ours, *peers = precisions.round(2)
        cells = format_miss(f"{ours:.2f}", ours < max(peers)), *(f"{item:.2f}" for item in peers)
        print_row(name, total, *cells, *(f"{right} + {wrong}" for right, wrong in counts))


def benchmark_speed(names: list[str]) -> None:
    """The whole command on 10,000 rows of 10 features. Run it twice: the first run compiles."""
    rng = np.random.default_rng(2027)
    X = rng.normal(size=(10_000, 10))
    side, uniforms, flips = X @ rng.normal(size=10) / 3, *rng.random((2, len(X)))
    labels = {
        "overlap": uniforms < expit(2 * side),
        "flips": (side > 0) != (flips < FLIPPED),
        "both": (uniforms < expit(8 * side)) != (flips < FLIPPED),
    }
    print_header("Labels", "CPU s", "Answer")
    for name in names or labels:
        with tempfile.TemporaryDirectory() as directory:
            table = pd.DataFrame(X).add_prefix("x").assign(y=labels[name].astype(int))
            table.to_csv(f"{directory}/t.csv", index=False)
            command = [sys.executable, "-m", "bayeszoo", "classify", "t.csv", "--label", "y"]
            before = sum(getrusage(RUSAGE_CHILDREN)[:2])
            done = subprocess.run(
                command, cwd=directory, capture_output=True, text=True, check=True
            )
        seconds = sum(getrusage(RUSAGE_CHILDREN)[:2]) - before
        print_row(
            name, format_miss(format_number(seconds), seconds > 15), done.stdout.splitlines()[1]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["clean", "flipped", "speed"])
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    default = [] if arguments.part == "speed" else ["tuning", "unseen", "separable", "classes"]
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    globals()[f"benchmark_{arguments.part}"](arguments.tables or default)
