"""`bayeszoo effects`: exported tables, notes and missing values."""

from pathlib import Path

import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main

FORMULA = "time ~ size * colour + (1|person)"


@pytest.fixture
def search_table(data_directory):
    return pd.read_csv(data_directory / "search.csv")


@pytest.fixture
def run_effects(run_json):
    """A function that saves `table`, runs the command on it, and returns the JSON."""

    def run_command(table, *arguments):
        table.to_csv("data.csv", index=False)
        return run_json(["effects", "data.csv", *arguments, "--out", "out"])

    return run_command


def test_exported_tables_and_report_match_all_subsets(run_effects, search_table):
    options = "--matched", "--table", "models.csv", "--inclusion", "terms.tex"
    metrics = run_effects(search_table, FORMULA, *options)
    assert (metrics["best"], metrics["check_passed"]) == ("size", True)
    result = bz.all_subsets(FORMULA, search_table)
    exported = pd.read_csv("models.csv", index_col="model")["log_BF10"]
    for name in result.models:
        assert exported[name] == pytest.approx(result.bayes_factor(name, "1").log)
    matched = result.inclusion(matched=True)["size"].log
    assert metrics["inclusion"]["size"]["log_bayes_factor"] == pytest.approx(matched)
    assert "matched models" in Path("terms.tex").read_text("utf-8")
    assert "Sensitivity to the prior" in Path("out/data.html").read_text("utf-8")


def test_numeric_factor_and_repeated_participants_are_noted(run_effects, search_table):
    numeric_table = search_table.assign(size=search_table["size"].map({"small": 1, "large": 2}))
    notes = " ".join(run_effects(numeric_table, "time ~ size", "--exact", "--no-report")["notes"])
    assert "write C(size)" in notes
    assert "add (1|person)" in notes


def test_merged_spellings_are_noted(run_effects, search_table):
    search_table.loc[search_table["size"].eq("small").idxmax(), "size"] = "SMALL"
    notes = run_effects(search_table, "time ~ size", "--exact", "--no-report")["notes"]
    assert "In column 'size': Read as other spellings of these: 'SMALL'." in notes


def test_missing_value_exits_with_2_unless_drop_missing_is_passed(run_effects, search_table):
    search_table.loc[3, "colour"] = None
    search_table.to_csv("data.csv", index=False)
    assert main(["effects", "data.csv", FORMULA, "--no-report", "--json", "--out", "out"]) == 2
    assert run_effects(search_table, FORMULA, "--drop-missing", "--exact", "--no-report")["n"] == 63
