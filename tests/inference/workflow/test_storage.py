import json
from pathlib import Path
from unittest.mock import Mock

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz

SAVED_FITS = [
    pytest.param(path.with_name(f"{name}.nc"), expected, id=f"{path.parent.name}-{name}")
    for path in sorted((Path(__file__).parents[2] / "data").glob("format-*/expected.json"))
    for name, expected in json.loads(path.read_text("utf-8")).items()
]


@pytest.mark.parametrize(("path", "expected"), SAVED_FITS)
def test_load_of_every_released_format_restores_settings_and_predictions(path, expected):
    fit = bz.load(path)
    assert type(fit.model).__name__ == path.stem.partition("-")[0]
    assert fit.shape == (2, 20)
    X = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else expected["X"]
    assert fit.model.describe_settings() == expected["settings"]
    assert sorted(fit.idata["posterior"].data_vars) == expected["variables"]
    np.testing.assert_allclose(fit.predict(X), expected["predictions"], rtol=1e-9)
    exact = fit.model.find_exact()
    assert (exact and exact.log_evidence) == pytest.approx(expected["log_evidence"], abs=1e-7)


def test_format_1_prediction_matches_saved_scaling_and_draws(data_directory):
    fit = bz.load(data_directory / "format-1" / "iris.nc")
    assert (fit.model.positive, fit.model.n, fit.shape) == ("virginica", 100, (2, 100))
    assert fit.model.exact().log_evidence == pytest.approx(-24.42412391, abs=1e-7)
    saved = az.from_netcdf(data_directory / "format-1" / "iris.nc")
    posterior, scaling = saved["posterior"], saved["bayeszoo"]
    point = (np.array([4.9, 1.6]) - scaling["centre"].values) / scaling["scale"].values
    positive = posterior["normal"].values @ point > posterior["offset"].values
    expected = np.where(positive, 1 - posterior["epsilon"], posterior["epsilon"]).mean()
    swapped = pd.DataFrame({"petal width": [1.6], "petal length": [4.9]})
    assert fit.predict(swapped) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        bz.Coin.from_counts(6 * 10**9, 10**10, 2, 3, between=(0.5, 1)),
        bz.Coin("", bias=0.25),
        bz.NoisyClassifier([], [], 0.2, prior="naive"),
        bz.HardClassifier(
            pd.DataFrame({"a/b": [0, 1], "温度": [2, 1]}), [True, False], positive=False
        ),
    ],
    ids=repr,
)
def test_edge_case_models_round_trip_twice(model, tmp_path):
    bz.fit(model, 50).save(tmp_path / "fit.nc")
    bz.load(tmp_path / "fit.nc").save(tmp_path / "again.nc")
    loaded = bz.load(tmp_path / "again.nc").model
    assert loaded.describe_settings() == model.describe_settings()
    assert loaded.exact().log_evidence == model.exact().log_evidence


def test_load_of_invalid_file_raises_with_cause(tmp_path, data_directory):
    content = (data_directory / "format-1" / "iris.nc").read_bytes()
    (tmp_path / "cut.nc").write_bytes(content[: len(content) // 2])
    (tmp_path / "future.nc").write_bytes(content)
    with h5netcdf.File(tmp_path / "future.nc", "a") as file:
        file["bayeszoo"].attrs["format_version"] = 99
    bz.fit(bz.Coin("1")).idata.to_netcdf(tmp_path / "plain.nc")
    causes = {"absent": "no file", "cut": "not a whole", "future": "or later", "plain": "fit.save"}
    for name, cause in causes.items():
        with pytest.raises(bz.InputError, match=cause):
            bz.load(tmp_path / f"{name}.nc")


def test_load_with_one_corrupted_value_raises(tmp_path):
    fit, path = bz.fit(bz.Coin("1011001"), 50), tmp_path / "fit.nc"
    fit.save(path)
    draw = fit.draws["mu"][0, 7]
    path.write_bytes(path.read_bytes().replace(draw.tobytes(), (draw / 2).tobytes()))
    with pytest.raises(bz.InputError, match="not a whole"):
        bz.load(path)


@pytest.mark.parametrize("has_digest", [True, False])
def test_load_with_zeroed_hdf5_heap_raises_without_hanging(tmp_path, data_directory, has_digest):
    path = data_directory / "format-1" / "iris.nc"
    if has_digest:
        bz.load(path).save(path := tmp_path / "fit.nc")
    content = bytearray(path.read_bytes())
    start = content.index(b"GCOL") + 16  # HDF5 steps through this heap by the sizes stored in it
    content[start : start + 512] = bytes(512)
    (tmp_path / "zeroed.nc").write_bytes(content)
    with pytest.raises(bz.InputError, match="damaged"):
        bz.load(tmp_path / "zeroed.nc")


@pytest.fixture
def saved(tmp_path, data_directory):
    """A fit, and the path of an earlier one that must remain the only file in its directory."""
    path, old = tmp_path / "fit.nc", (data_directory / "format-1" / "Coin.nc").read_bytes()
    path.write_bytes(old)
    yield bz.load(data_directory / "format-1" / "iris.nc"), path
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]


def test_interrupted_save_keeps_existing_file(saved, monkeypatch):
    fit, path = saved
    monkeypatch.setattr("os.fsync", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)


def test_save_to_full_disk_keeps_existing_file(saved):
    resource, (fit, path) = pytest.importorskip("resource"), saved
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (10_000, original_limits[1])
    )  # writes fail part of the way in
    try:
        with pytest.raises(bz.InputError, match=r"cannot write .*fit\.nc: File too large"):
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
