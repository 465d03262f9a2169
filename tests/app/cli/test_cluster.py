"""`bayeszoo cluster`: the table of cluster assignments, and invalid input."""

import json

import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.models.examples import simulate_clusters


def test_cluster_assignments_match_the_true_components_by_file_row_number(tmp_path, capsys):
    X, true_components = simulate_clusters(30, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    frame.loc[4, "a"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    table_path = str(tmp_path / "t.csv")
    fit_path = str(tmp_path / "t.nc")
    options = ["--drop-missing", "--json", "--no-report", "--out", str(tmp_path)]
    assert main(["cluster", table_path, "--predict", table_path, "--save", fit_path, *options]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["n"], metrics["method"]) == (29, "particles")
    assert metrics["predictions"] == pytest.approx(bz.load(fit_path).predict(frame.dropna()))
    assignments = pd.read_csv(tmp_path / "t-clusters.csv")
    assert assignments["row"].tolist() == [row for row in range(2, 32) if row != 6]
    assert pd.read_csv(tmp_path / "t-predictions.csv")["cluster"].equals(assignments["cluster"])
    components_by_cluster = pd.Series(true_components[assignments["row"] - 2]).groupby(
        assignments["cluster"]
    )
    assert (components_by_cluster.nunique() == 1).all()
    assert sorted(components_by_cluster.first()[:3]) == [0, 1, 2]
    # The Dirichlet process may put an outlier in a separate cluster.
    assert components_by_cluster.size()[:3].sum() > 0.8 * len(assignments)


def test_p_together_equals_the_mean_exact_co_clustering_probability(tmp_path):
    X, _ = simulate_clusters(9)
    pd.DataFrame(X, columns=["a"]).to_csv(tmp_path / "t.csv", index=False)
    options = ["--components", "3", "--spread", "0.3", "--exact", "--no-report"]
    options += ["--out", str(tmp_path)]
    assert main(["cluster", str(tmp_path / "t.csv"), *options]) == 0
    assignments = pd.read_csv(tmp_path / "t-clusters.csv")
    is_same_cluster = (
        assignments["cluster"].to_numpy()[:, None] == assignments["cluster"].to_numpy()
    )
    co_clustering = bz.FiniteMixture(X, 3, spread=0.3).exact().co_clustering
    expected = ((co_clustering * is_same_cluster).sum(1) - 1) / (is_same_cluster.sum(1) - 1)
    rounding_error = 0.005
    mcse = 0.5 / 1000**0.5
    assert assignments["p_together"].to_numpy() == pytest.approx(
        expected, abs=rounding_error + 4 * mcse
    )


def test_constant_feature_exits_with_2(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("a,b\n1,5\n2,5\n4,5\n")
    assert main(["cluster", str(tmp_path / "t.csv"), "--features", "a,b"]) == 2
    assert "--features" in capsys.readouterr().err
