"""`bayeszoo regress`, and the nonlinear models of `bayeszoo classify`."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.models.examples import simulate_curve, simulate_ring

DOSE, YIELD = simulate_curve(lambda x: 100 + 10 * x**2, 20, 3.0)
REGRESS = "regress", "trial.csv", "--response", "yield"
OUTPUT_OPTIONS = "--no-report", "--out", "out"


@pytest.fixture(autouse=True)
def input_files(working_directory):
    pd.DataFrame({"dose": DOSE, "yield": YIELD}).to_csv("trial.csv", index=False)
    pd.DataFrame({"dose": [0.0, 2.0]}).to_csv("new.csv", index=False)


@pytest.fixture
def run_cli(run_json):
    """A function that runs a command with `OUTPUT_OPTIONS`, and returns its JSON."""
    return lambda *arguments: run_json([*arguments, *OUTPUT_OPTIONS])


def assert_intervals_cover_true_values():
    predictions = pd.read_csv("out/new-predictions.csv")
    assert np.all(np.abs(predictions["prediction"] - [100, 140]) < 2 * predictions["sd"])
    assert predictions["sd"].between(1.5, 6).all()


@pytest.mark.parametrize(
    "options",
    [
        ("--degree", "2"),
        pytest.param(("--model", "gp"), marks=pytest.mark.slow),
        pytest.param(("--model", "network", "--width", "8"), marks=pytest.mark.slow),
    ],
)
def test_regression_covers_the_true_curve_and_predicts_identically_when_reloaded(run_cli, options):
    metrics = run_cli(*REGRESS, *options, "--predict", "new.csv", "--save", "fit.nc")
    assert (metrics["n"], metrics["response"]) == (20, "yield")
    assert_intervals_cover_true_values()
    assert run_cli("predict", "fit.nc", "new.csv")["predictions"] == metrics["predictions"]


def test_several_degrees_select_the_true_one_and_average_predictions(run_cli):
    degrees = "--degree", "1", "--degree", "2", "--degree", "6"
    metrics = run_cli(*REGRESS, *degrees, "--exact", "--predict", "new.csv")
    assert metrics["best"] == "degree 2"
    expected = bz.LinearRegression(DOSE, YIELD, 2).exact().log_evidence
    assert metrics["log_evidence"] == pytest.approx(expected)
    assert_intervals_cover_true_values()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--width", "3"), "--width does not apply"),
        (("--model", "gp", "--degree", "1"), "--degree does not apply"),
        (("--degree", "1", "--degree", "2", "--save", "fit.nc"), "--save stores one fit"),
        (("--model", "network", "--width", "0"), "width must be"),
        (("--model", "network", "--exact"), "one hidden unit"),
    ],
)
def test_invalid_options_exit_with_2(options, message, capsys):
    assert main([*REGRESS, *options, *OUTPUT_OPTIONS, "--json"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("model", ["gp", pytest.param("network", marks=pytest.mark.slow)])
def test_nonlinear_classifier_predicts_a_circular_boundary(run_cli, model):
    X, y = simulate_ring(40)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(place=np.where(y, "in", "out"))
    table.to_csv("ring.csv", index=False)
    pd.DataFrame({"b": [0, 2.8], "a": [0, 2.8]}).to_csv("new.csv", index=False)
    options = "--model", model, "--predict", "new.csv", "--save", "fit.nc"
    metrics = run_cli("classify", "ring.csv", "--label", "place", *options)
    assert metrics["method"] == "annealed importance sampling"
    assert list(pd.read_csv("out/new-predictions.csv")["likelier label"]) == ["in", "out"]
    assert run_cli("predict", "fit.nc", "new.csv")["predictions"] == metrics["predictions"]
