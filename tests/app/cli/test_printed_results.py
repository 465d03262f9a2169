"""Output for a table with a categorical column: coefficients, extrapolation and check results."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main

RNG = np.random.default_rng(0)
X = pd.DataFrame({"area": RNG.uniform(50, 150, 120), "town": ["Ulm", "Bonn", "Kiel"] * 40})
DESIGN = np.column_stack([np.ones(120), X["area"], X["town"] == "Kiel", X["town"] == "Ulm"])
PRICE = DESIGN @ [20_000, 3000, -40_000, 70_000] + RNG.normal(0, 5000, 120)
NEW_ROWS = pd.DataFrame({"town": ["Kiel", "Ulm"], "area": [100, 900]})
REGRESS = "regress t.csv --response y"


@pytest.fixture
def run_cli(capsys):
    """A function that runs `command` on a table with response `y`, and returns JSON or text."""
    Path("new.csv").write_text("New flats\n\ntown,area\nkiel,100\nUlm,900\n")

    def run_command(command, y=PRICE, status=0):
        X.assign(owner=[f"owner {index}" for index in range(120)], y=y).to_csv("t.csv", index=False)
        assert main([*command.split(), "--no-report", "--out", "."]) == status
        captured = capsys.readouterr()
        return json.loads(captured.out) if "--json" in command else captured.out + captured.err

    return run_command


def test_coefficients_match_least_squares_in_the_original_units(run_cli):
    metrics = run_cli(f"{REGRESS} --exact --json")
    assert list(metrics["coefficients"]) == ["intercept", "area", "town=Kiel", "town=Ulm"]
    assert "'owner' was left out" in metrics["notes"][1]
    estimates, residual_sum_of_squares, *_ = np.linalg.lstsq(DESIGN, PRICE)
    standard_errors = np.sqrt(
        residual_sum_of_squares / 116 * np.diag(np.linalg.inv(DESIGN.T @ DESIGN))
    )
    table = pd.DataFrame(metrics["coefficients"]).T
    for column, t_quantile in {"mean": 0, "low": -1.98, "high": 1.98}.items():
        assert ((table[column] - estimates) / standard_errors).to_numpy() == pytest.approx(
            t_quantile, abs=0.1
        )
    printed_values = re.search(
        r"town=Ulm +(\d+) +(\d+) +(\d+)\n", run_cli(f"{REGRESS} --exact")
    ).groups()
    expected = table.loc["town=Ulm", ["mean", "low", "high"]].tolist()
    assert list(map(float, printed_values)) == pytest.approx(expected, abs=standard_errors[3] / 10)


@pytest.mark.parametrize("degrees", ["", "--degree 1 --degree 2"])
def test_extrapolated_row_is_noted_once_with_its_file_row_number(run_cli, degrees):
    metrics = run_cli(f"{REGRESS} {degrees} --exact --predict new.csv --json")
    assert metrics["far_rows"] == [5]
    assert sum(note.startswith("New row 5 lies far") for note in metrics["notes"]) == 1
    assert metrics["predictions"][0] == pytest.approx(280_000, abs=3000)
    assert metrics["model_fit"]["passed"]
    assert "town=Ulm" in metrics["coefficients"]


@pytest.mark.parametrize(
    "command",
    [
        REGRESS,
        "classify t.csv --label y --noise 0.1",
        *(
            pytest.param(f"{command} --model {model}", marks=pytest.mark.slow)
            for command in (REGRESS, "classify t.csv --label y")
            for model in ("gp", "network")
        ),
    ],
)
def test_saved_fit_keeps_its_categorical_coding(run_cli, command):
    y = PRICE if "regress" in command else PRICE > 350_000
    metrics = run_cli(f"{command} --predict new.csv --save fit.nc --json", y)
    reloaded = run_cli("predict fit.nc new.csv --json")
    with warnings.catch_warnings(action="ignore"):
        library_predictions = bz.load("fit.nc").predict(NEW_ROWS).tolist()
    assert metrics["predictions"] == reloaded["predictions"] == library_predictions
    assert metrics["model_fit"] == reloaded["model_fit"]
    Path("new.csv").write_text("town,area\nJena,100\n")
    assert "'Jena', which is in no training row" in run_cli("predict fit.nc new.csv", status=2)


def test_misspecified_model_passes_the_computation_check_and_fails_the_model_check(run_cli):
    quadratic_response = PRICE + 30 * (X["area"] - 100) ** 2
    assert re.search(
        r"\nComputation: Check passed.*\nModel: +The model does NOT suit",
        run_cli(REGRESS, quadratic_response),
    )
    metrics = run_cli(f"{REGRESS} --json", quadratic_response)
    assert (metrics["check_passed"], metrics["model_fit"]["passed"]) == (True, False)


@pytest.mark.filterwarnings("default")
def test_python_warning_is_printed_as_a_one_line_note(run_cli, monkeypatch):
    monkeypatch.setattr(
        "bayeszoo.cli.commands.regress.run_command",
        lambda *_: warnings.warn("two\nlines", stacklevel=1),
    )
    assert run_cli(REGRESS) == "note: two lines\n"
