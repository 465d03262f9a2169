"""Every subcommand and model script, end to end: results, exit statuses and imports."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.datasets import load_breast_cancer

from bayeszoo.cli import main
from bayeszoo.models.registry import ZOO

ROOT = Path(__file__).parents[3]
LECTURE_SCRIPTS = ("coin", "hard_classifier", "noisy_classifier")


@pytest.fixture(autouse=True)
def iris_file(working_directory, data_directory):
    (working_directory / "iris.csv").write_bytes((data_directory / "iris.csv").read_bytes())


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def test_coin_with_typed_tosses_matches_the_closed_form(run_json, capsys):
    result = run_json("coin 1011001")
    assert (result["n"], result["check_passed"]) == (7, True)
    assert (result["p_heads"], result["log_evidence"]) == pytest.approx((5 / 9, -np.log(280)))
    assert Path("reports/output/coin.html").exists()
    assert main(["coin", "4/7", "--no-report", "--exact"]) == 0
    assert "5/9" in capsys.readouterr().out


def test_coin_with_several_priors_matches_the_closed_form_model_probabilities(run_json):
    Path("tosses.csv").write_text(
        "My tosses\n\nday;side\n" + "".join(f"{day};{side}\n" for day, side in enumerate("HthHTTh"))
    )
    result = run_json(
        "coin tosses.csv --column side --prior 1,1 --prior 2,2 --fair --out page.html"
    )
    evidences = np.array([1 / 280, 1 / 210, 1 / 128])
    probabilities = evidences / evidences.sum()
    assert [model["probability"] for model in result["models"].values()] == pytest.approx(
        probabilities
    )
    assert result["p_heads"] == pytest.approx(probabilities @ [5 / 9, 6 / 11, 1 / 2])
    assert "All 3 MCMC checks passed" in Path("page.html").read_text("utf-8")


def test_classify_iris_matches_the_reference_evidence_suspects_and_prediction(run_json):
    Path("new.csv").write_text("petal width,note,petal length\n1.6,a,4.9\n")
    result = run_json(
        "classify iris.csv --label species --model line --radius 3 --predict new.csv --out here"
    )
    assert (result["positive"], result["check_passed"]) == ("virginica", True)
    assert (result["log_evidence"], result["epsilon_mean"]) == pytest.approx(
        (-24.42412391, 0.04496082)
    )
    assert pd.read_csv("here/iris-suspects.csv")["row"][:3].sort_values().tolist() == [22, 29, 35]
    options = "--noise learn --radius 3"
    exact = run_json(
        f"classify iris.csv --label species {options} --predict new.csv --exact --no-report"
    )
    assert exact["predictions"] == pytest.approx([0.89813172])
    assert run_json("classify iris.csv --label species --noise 0 --exact")["log_evidence"] is None


@pytest.mark.parametrize("feature_count", [3, pytest.param(30, marks=pytest.mark.slow)])
def test_classify_gives_identical_results_for_semicolon_csv_and_workbook(run_json, feature_count):
    data = load_breast_cancer(as_frame=True)
    frame = data.data.iloc[:, :feature_count].assign(diagnosis=data.target_names[data.target])
    frame.to_csv("a.csv", sep=";", decimal=",", index=False)
    frame.to_excel("b.xlsx", index=False)
    outputs = {}
    for name in ("a.csv", "b.xlsx"):
        stem = Path(name).stem
        result = run_json(
            f"classify {name} --label diagnosis --predict {name} --save {stem}.nc --out ."
        )
        reloaded = run_json(f"predict {stem}.nc {name} --out again")
        assert result["check_passed"]
        assert reloaded["predictions"] == result["predictions"]
        assert np.mean((np.array(result["predictions"]) > 0.5) == (data.target == 0)) > 0.9
        assert len(Path(result.pop("files")["report"]).read_bytes()) < 3e6
        outputs[stem] = (result | {"notes": None}, Path(f"{stem}-suspects.csv").read_bytes())
    assert outputs["a"] == outputs["b"]


def test_cluster_omits_an_id_column_and_assigns_clusters(run_json):
    Path("few.csv").write_text("id,size\n1,0.1\n2,0.3\n3,5.1\n4,5.5\n5,0.2\n")
    assert (
        "'id' was left out" in run_json("cluster few.csv --exact --no-report --out .")["notes"][0]
    )
    assert pd.read_csv("few-clusters.csv")["cluster"].tolist() == [1, 1, 2, 2, 1]


@pytest.mark.slow
def test_evidence_of_model_files_matches_the_closed_form(run_json):
    source = "import pymc as pm\nprint('hi')\nwith pm.Model() as m:\n"
    source += "    pm.Bernoulli('y', {}, observed=[1, 0, 1])\n"
    Path("any.py").write_text(source.format("pm.Beta('mu', 1, 1)"))
    Path("fair.py").write_text(source.format(0.5))
    models = run_json("evidence any.py fair.py")["models"]
    assert models["fair"]["log_evidence"] == pytest.approx(-np.log(8))
    assert models["any"]["log_evidence"] == pytest.approx(
        -np.log(12), abs=4 * models["any"]["log_evidence_error"]
    )
    assert "suit the data?" in Path(run_json("evidence any.py")["files"]["report"]).read_text(
        "utf-8"
    )
    Path("flat.py").write_text(source.format("pm.math.sigmoid(pm.Flat('odds'))"))
    assert main(["evidence", "flat.py"]) == 1


def test_audit_of_an_incorrect_user_sampler_exits_with_1(run_json):
    Path("mine.py").write_text(
        "import numpy as np\nfrom arviz_base import from_dict\n"
        "def uniform(graph, seed):\n"
        "    return "
        "from_dict({'posterior': {'mu': np.random.default_rng(seed).random((4, 500))}})\n"
    )
    assert (
        run_json("audit mine.py:uniform --models Coin --no-report", status=1)["rows"][0]["outcome"]
        == "fail"
    )


def test_failed_check_exits_with_1(run_json, monkeypatch):
    monkeypatch.setattr("bayeszoo.models.coin.Coin.build", lambda self: pm.Beta("mu", 9, 9))
    assert run_json("coin 1011001 --no-report", status=1)["check_passed"] is False


def test_short_chains_fail_and_the_suggested_draw_count_passes(run_json):
    short_result = run_json("coin 1011001 --no-report --draws 80", status=1)
    assert short_result["notes"] == ["Each chain had 80 draws; try --draws 320."]
    assert run_json("coin 1011001 --no-report --draws 320")["check_passed"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("coin 1021", "'2' at character 3"),
        ("coin heads", "neither a file nor tosses"),
        ("coin 101 --prior 0,1", "alpha must be positive"),
        ("coin 101 --prior 1", "two numbers"),
        ("coin 101 --seed -1", "seed"),
        ("coin 101 --draws 0", "draws must be"),
        ("coin 101 --draws 9 --exact", "not allowed with"),
        ("coin 101 --out iris.csv/results", "is a file"),
        ("coin 101 --exact --save a.nc", "--exact"),
        ("classify absent.csv --label y", "absent.csv"),
        ("classify iris.csv --label kind", "petal length"),
        ("classify iris.csv --label species --noise 0", "not separable"),
        ("classify iris.csv --label species --noise 0.5", "below 0.5"),
        ("classify iris.csv --label species --save ./iris.csv", "overwrite"),
        ("predict iris.csv iris.csv", "NetCDF"),
        ("evidence iris.csv", "SyntaxError"),
        ("audit gibbs", "FILE.py:FUNCTION"),
        ("audit --models Die", "no model 'Die'"),
    ],
)
def test_invalid_input_exits_with_2_and_a_one_line_error(command, message, capsys):
    original_content = Path("iris.csv").read_bytes()
    try:
        status = main(command.split())
    except SystemExit as exit_error:
        status = exit_error.code
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 2
    assert message in line
    assert Path("iris.csv").read_bytes() == original_content


@pytest.mark.parametrize(
    ("command", "excluded_modules"),
    [
        ("--help", "numpy"),
        ("coin 1011001 --exact --no-report", "pymc numba pandas matplotlib"),
        ("classify iris.csv --label species --no-report", "pymc"),
        ("classify iris.csv --label species --exact --no-report", "pymc xarray matplotlib"),
    ],
)
def test_command_does_not_import_unneeded_libraries(command, excluded_modules):
    Path("models.py").write_text("raise SystemExit('the user has a models.py')")
    process = run_python("-X", "importtime", "-m", "bayeszoo", *command.split())
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "argparse" in imported
    assert not imported & set(excluded_modules.split())


@pytest.mark.slow
@pytest.mark.parametrize("script", list(ZOO.values()))
def test_model_script_passes_its_checks_and_writes_a_report(script):
    process = run_python(ROOT / "models" / f"{script}.py")
    assert (process.returncode, process.stderr) == (0, "")
    expected_check_count = 2 if script in LECTURE_SCRIPTS else 1  # these also check the graph
    assert process.stdout.count("Check passed") == expected_check_count
    assert Path(f"reports/output/{script}.html").exists()
