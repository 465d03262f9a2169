"""LinearRegression's default prior against scikit-learn's ridge regressions, on public tables.

Requires Rscript on the PATH, with the packages MASS and carData. Every method gives a mean and an
sd for each held-out row, and is scored as that Normal.
"""

import io
import subprocess
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from printing import format_number, print_header, print_row
from scipy.stats import norm
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.model_selection import RepeatedKFold
from sklearn.preprocessing import StandardScaler

import bayeszoo as bz

FOLD_COUNT = 5
REPEAT_COUNT = 10
RMSE_TOLERANCE = 1.02  # ratio to the best method's, above which a cell is bold
LOG_DENSITY_TOLERANCE = 0.02  # nats below the best method's, beyond which a cell is bold
# Each table's response, then the columns that identify rows or leak the response.
R_TABLES = {
    "MASS::Boston": ["medv"],
    "MASS::UScrime": ["y"],
    "MASS::birthwt": ["bwt", "low"],
    "MASS::cpus": ["perf", "name", "estperf"],
    "MASS::fgl": ["RI"],
    "MASS::cement": ["y"],
    "carData::Prestige": ["prestige", "census"],
    "carData::Salaries": ["salary"],
    "carData::SLID": ["wages"],
    "carData::Highway1": ["rate"],
    "carData::Ericksen": ["undercount"],
}


class Dataset(NamedTuple):
    name: str
    features: pd.DataFrame
    response: pd.Series


class Prediction(NamedTuple):
    """The predictive mean and sd at each held-out row."""

    mean: np.ndarray
    sd: np.ndarray


class Scores(NamedTuple):
    """Cross-validated scores, with one entry for each method. bayeszoo's is first."""

    rmse: np.ndarray
    mean_log_density: np.ndarray
    coverage_percent: np.ndarray


def load_datasets() -> Iterator[Dataset]:
    yield Dataset("diabetes", *load_diabetes(return_X_y=True, as_frame=True))
    for name, columns in R_TABLES.items():
        script = f"write.csv(na.omit({name}), row.names = FALSE)"
        table = pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", "-e", script])))
        _, table_name = name.split("::")
        yield Dataset(table_name, table.drop(columns=columns), table[columns[0]])


def predict_with_bayeszoo(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    exact = bz.LinearRegression(X, y).exact()
    mean = exact.predict(X_test)
    columns = exact.model.build_prediction_columns(exact.thin_draws(), X_test, mean)
    return Prediction(columns["prediction"], columns["sd"])


def predict_with_ridge(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    """RidgeCV has no predictive sd, so its leave-one-out RMSE is used."""
    estimator = RidgeCV(np.logspace(-4, 4, 33)).fit(X, y)
    sd = np.full(len(X_test), np.sqrt(-estimator.best_score_))
    return Prediction(estimator.predict(X_test), sd)


def predict_with_bayesian_ridge(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    return Prediction(*BayesianRidge().fit(X, y).predict(X_test, return_std=True))


def cross_validate_methods(X: np.ndarray, y: np.ndarray) -> Scores:
    """Score each method by repeated k-fold cross-validation. Coverage is of 95% intervals."""
    methods = predict_with_bayeszoo, predict_with_ridge, predict_with_bayesian_ridge
    splitter = RepeatedKFold(n_splits=FOLD_COUNT, n_repeats=REPEAT_COUNT, random_state=0)
    fold_scores = []
    for train, test in splitter.split(X):
        is_varying = np.ptp(X[train], axis=0) > 0
        scaled = StandardScaler().fit(X[train]).transform(X)[:, is_varying]
        predictions = [method(scaled[train], y[train], scaled[test]) for method in methods]
        means, sds = np.stack(predictions, axis=1)
        residuals = y[test] - means
        is_covered = abs(residuals) < norm.ppf(0.975) * sds
        fold_scores.append([residuals**2, norm.logpdf(residuals, 0, sds), is_covered])
    mse, mean_log_density, coverage = np.concatenate(fold_scores, axis=-1).mean(axis=-1)
    return Scores(np.sqrt(mse), mean_log_density, 100 * coverage)


def format_cell(values: list[str], highlight_first: bool) -> str:
    """Join `values` with slashes. The first is bold if `highlight_first`."""
    first, *others = values
    return " / ".join([f"**{first}**" if highlight_first else first, *others])


def main() -> None:
    warnings.filterwarnings("ignore", "New rows? .* far outside")
    print_header("Table", "Rows × features", "RMSE", "Log density", "Coverage, %")
    for dataset in load_datasets():
        X = pd.get_dummies(dataset.features, drop_first=True).to_numpy(float)
        rmse, log_density, coverage = cross_validate_methods(X, dataset.response.to_numpy(float))
        coverage_tolerance = 200 * np.sqrt(0.05 * 0.95 / len(X))  # two binomial sds, in percent
        print_row(
            dataset.name,
            "{:,} × {}".format(*X.shape),
            format_cell([*map(format_number, rmse)], rmse[0] > RMSE_TOLERANCE * rmse.min()),
            format_cell(
                [f"{value:.2f}".replace("-", "−") for value in log_density],
                log_density[0] < log_density.max() - LOG_DENSITY_TOLERANCE,
            ),
            format_cell(
                [f"{value:.1f}" for value in coverage], abs(coverage[0] - 95) > coverage_tolerance
            ),
        )


if __name__ == "__main__":
    main()
