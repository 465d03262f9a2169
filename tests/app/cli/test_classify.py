"""`bayeszoo classify`: multiclass labels, and the options that select the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayeszoo.cli import main


def test_three_classes_with_a_categorical_feature_are_predicted_and_saved(run_json):
    rng = np.random.default_rng(0)
    size = rng.normal(size=90)
    site = rng.choice(["north", "south"], 90)
    logits = np.column_stack([2 * size, 4 * (site == "south") - 2, -2 * size])
    kind = np.array(["<b>oak", "pine", "yew"])[(logits + rng.gumbel(size=(90, 3))).argmax(axis=1)]
    pd.DataFrame({"size": size, "site": site, "kind": kind}).to_csv("t.csv", index=False)
    Path("new.csv").write_text("site,size\nnorth,2\nsouth,0\nnorth,-2\n")

    result = run_json("classify t.csv --label kind --predict new.csv --save t.nc --out .")
    assert (result["check_passed"], result["model_fit"]["passed"]) == (True, True)
    assert (result["best"], result["features"]) == ("logistic", ["size", "site=south"])
    assert pd.read_csv("new-predictions.csv")["likeliest label"].tolist() == result["classes"]
    assert np.sum(result["predictions"], axis=1) == pytest.approx(1)
    assert run_json("predict t.nc new.csv --out again")["predictions"] == result["predictions"]
    assert pd.read_csv("t-suspects.csv")["p_flipped"].max() < 0.5
    page = Path("t.html").read_text("utf-8")
    assert "Overlap, or flipped labels?" in page
    assert "<b>oak" not in page


def test_model_and_noise_options_select_the_classifier(run_json, data_directory):
    Path("iris.csv").write_bytes((data_directory / "iris.csv").read_bytes())
    command = "classify iris.csv --label species --exact --no-report"
    averaged_models = run_json(command)["models"]
    logistic_result = run_json(f"{command} --model logistic")
    assert logistic_result["log_evidence"] == averaged_models["logistic"]["log_evidence"]
    assert run_json(f"{command} --noise learn") == run_json(f"{command} --model line")
    assert run_json(f"{command} --model logistic --noise 0.1")["epsilon_mean"] == 0.1
    assert main([*command.split(), "--model", "average", "--noise", "0.1"]) == 2
    assert main([*command.split(), "--model", "logistic", "--radius", "3"]) == 2
