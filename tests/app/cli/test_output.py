"""Protection of existing files, early failure of invalid commands, and interruption."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference.utils.files import check_writable

REGRESS = "regress t.csv --response y"
requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX modes and signals")


def write_table(row_count, path="t.csv"):
    x, noise = np.random.default_rng(0).normal(size=(2, row_count))
    pd.DataFrame({"x": x, "y": x + noise}).to_csv(path, index=False)


@pytest.fixture(autouse=True)
def training_file(working_directory):
    write_table(30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save mine.nc", "not a fit written by bayeszoo"),
        ("--out mine.html", "not a report"),
        ("--predict t.csv --out mine.csv", "not a table"),
        ("--predict t.csv --out t.csv", "would overwrite"),
        ("--out mine.csv/results", "is a file"),
        ("--save mine.csv/fit.nc", "is a file"),
        ("--out pred.csv", "is a file's name"),
    ],
)
def test_invalid_output_path_exits_with_2_before_the_fit_and_changes_no_file(
    options, message, monkeypatch, capsys
):
    monkeypatch.setattr("bayeszoo.cli.analysis.fit", Mock(side_effect=AssertionError))
    for name in ("mine.nc", "mine.html", "mine.csv"):
        Path(name).write_text("user content")
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(f"{REGRESS} {options}".split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files


@requires_posix
def test_replaced_outputs_keep_their_permissions_and_remain_replaceable():
    outputs = {Path("fit.nc"): "fit", Path("pred.csv"): "table", Path("t.html"): "report"}
    for path in outputs:
        path.touch(0o600)
    assert main(f"{REGRESS} --predict t.csv --save fit.nc --out pred.csv".split()) == 0
    for path, kind in outputs.items():
        assert path.stat().st_size
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        check_writable(path, kind)
    assert list(pd.read_csv("pred.csv")) == ["row", "prediction", "sd"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_full_disk_on_stdout_exits_with_2(monkeypatch, capsys):
    with Path("/dev/full").open("w") as full_device, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full_device)
        assert main(["coin", "7/10", "--exact", "--no-report", "--json"]) == 2
    assert "No space left on device" in capsys.readouterr().err


def test_predictions_of_a_failed_fit_have_a_warning_column():
    for command in (f"{REGRESS} --draws 20 --save fit.nc --predict t.csv", "predict fit.nc t.csv"):
        assert main(f"{command} --no-report --out pred.csv".split()) == 1
        assert pd.read_csv("pred.csv")["warning"].str.contains("failed its check").all()
        Path("pred.csv").unlink()


def test_header_encoding_and_exclude_options_are_passed_to_the_reader(capsys):
    text = "1,2,3\nцена,код,y\n1.5,$7,2\n2.5,$9,3.1\n4,$2,4.4\n3,$4,3.9\n"
    Path("t.csv").write_bytes(text.encode("cp1251"))
    options = "--header 2 --encoding cp1251 --exclude код --exact --no-report --json"
    assert main(f"{REGRESS} {options}".split()) == 0
    assert json.loads(capsys.readouterr().out)["features"] == ["цена"]


def test_coin_reads_a_frequency_table_as_counts(capsys):
    Path("t.csv").write_text("outcome,count\nheads,70\ntails,30\n")
    assert main(["coin", "t.csv", "--exact", "--no-report", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["p_heads"] == pytest.approx(71 / 102)


def test_fit_with_excessive_estimated_cost_raises_with_a_hint():
    X = np.random.default_rng(0).normal(size=(20_000, 200))
    with pytest.raises(bz.InputError, match=r"hours of CPU time.*fewer features, rows or draws"):
        bz.fit(bz.NoisyClassifier(X, X[:, 0] > 0), draws=30_000)


def test_fit_with_excessive_measured_cost_raises_with_a_hint(monkeypatch):
    monkeypatch.setattr("bayeszoo.inference.utils.progress.MAX_CPU_SECONDS", 10)
    x = np.linspace(0, 9, 100)
    with pytest.raises(bz.InputError, match=r"sampling would take.*fewer features, rows or draws"):
        bz.fit(bz.GPRegression(x, np.sin(x) + np.cos(99 * x)), draws=200_000)


BLOCKING_PROGRAM = """
import hashlib, bayeszoo.cli as cli, bayeszoo.cli.commands.regress as regress
def run_command(*_):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)  # one compiled call that takes minutes
regress.run_command = run_command
cli.main()
"""


@requires_posix
@pytest.mark.parametrize(
    "program", [("-m", "bayeszoo"), ("-c", BLOCKING_PROGRAM)], ids=["process", "blocking_call"]
)
def test_sigint_exits_within_two_seconds_and_writes_no_file(program):
    write_table(2000)
    with subprocess.Popen(
        [sys.executable, "-u", *program, *f"{REGRESS} --model gp --save fit.nc".split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may have it ignored
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=2)
            assert stderr.endswith("bayeszoo: interrupted\n")
        finally:
            process.kill()
    assert process.returncode == 130
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
