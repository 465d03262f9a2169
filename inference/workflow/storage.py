"""A fit as one NetCDF file: ArviZ's groups, and a group `bayeszoo` that rebuilds the model."""

import io
import json
import os
from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr

from bayeszoo.inference.core.draws import Approximation, SamplerRun
from bayeszoo.inference.core.model import Model
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.files import write_file
from bayeszoo.inference.utils.subprocesses import IsolatedError, call_isolated

FORMAT_VERSION = 2
GROUP = "bayeszoo"
# The file ends with this marker and the digest of its content. HDF5 ignores trailing bytes.
DIGEST_MARKER = b"\nbayeszoo sha256 "
MAX_METADATA_SECONDS = 3  # a longer read means that HDF5 is looping on a damaged file
DIGEST_BYTES = 32


class SavedFit(NamedTuple):
    model: Model
    run: SamplerRun
    seed: int | None
    tune: int


def save_fit(
    path: str | os.PathLike[str], model: Model, run: SamplerRun, seed: int | None, tune: int
) -> None:
    """Write `run` and the state of `model` to `path`, atomically."""
    state = model.get_state()
    arrays = {
        name: np.asarray(value)
        for name, value in state.items()
        if hasattr(value, "__array__") and np.ndim(value)
    }
    record = {
        "model": type(model).__name__,
        "options": {name: value for name, value in state.items() if name not in arrays},
        "seed": seed,
        "tune": tune,
        "approximation": run.approximation,
    }
    tree = cast(xr.DataTree, run.idata).copy()
    tree[GROUP] = xr.Dataset(
        {
            name: ([f"{name}_axis_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        },
        attrs={
            "format_version": FORMAT_VERSION,
            "bayeszoo_version": version("bayeszoo"),
            "record": json.dumps(record, default=_to_json_value),
        },
    )
    # In memory, because HDF5 crashes the process if a write to disk fails.
    with tree.to_netcdf(engine="h5netcdf", encoding=_build_checksum_encoding(tree)) as content:
        write_file(path, "fit", content, DIGEST_MARKER, sha256(content).digest())


def _build_checksum_encoding(tree: xr.DataTree) -> dict[str, Any]:
    """Enable HDF5's Fletcher-32 checksum, which it supports for non-empty numeric arrays."""
    return {
        node.path: {
            name: {"fletcher32": True}
            for name, values in node.data_vars.items()
            if values.ndim and values.size and values.dtype.kind in "biuf"
        }
        for node in tree.subtree
    }


def _to_json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _read_verified(path: Path) -> io.BytesIO:
    """Return the content of `path` after an integrity check: HDF5 can hang on a damaged file."""
    content = path.read_bytes()
    trailer_size = len(DIGEST_MARKER) + DIGEST_BYTES
    body = memoryview(content)[:-trailer_size]
    trailer = content[-trailer_size:]
    if trailer.startswith(DIGEST_MARKER):
        if trailer != DIGEST_MARKER + sha256(body).digest():
            raise OSError("its checksum is wrong, so it is damaged")
        return io.BytesIO(content)
    if not content.startswith(b"\x89HDF"):
        raise OSError("it does not start like one")

    # Nested, so that it is pickled by value and its process need not import this module.
    def read_metadata() -> None:
        import faulthandler

        import h5py

        def read_node(name: str, node: Any) -> None:
            dict(node.attrs)
            if isinstance(node, h5py.Dataset) and node.dtype.kind == "O":
                node[()]

        faulthandler.dump_traceback_later(MAX_METADATA_SECONDS, exit=True)
        with h5py.File(path) as file:
            read_node("/", file)
            file.visititems(read_node)

    try:
        call_isolated(read_metadata, 60)  # an older file, or one that another program rewrote
    except IsolatedError as error:
        raise OSError(f"it is damaged or cut short, and reading it failed ({error})") from None
    return io.BytesIO(content)


def load_fit(
    path: str | os.PathLike[str], get_model_class: Callable[[str], type[Model]]
) -> SavedFit:
    """Read a file that `save_fit` wrote. `get_model_class` maps a saved name to its class."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        tree = xr.load_datatree(_read_verified(Path(path)), engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole NetCDF file: {error}") from None
    if GROUP not in tree.children:
        raise InputError(f"{path} was not written by fit.save: it has no group {GROUP!r}")
    saved = tree[GROUP].to_dataset()
    del tree[GROUP]
    try:
        record = json.loads(saved.attrs["record"])
        if saved.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} needs bayeszoo {saved.attrs['bayeszoo_version']} or later")
        arrays = {str(name): values.to_numpy() for name, values in saved.items()}
        model = get_model_class(record["model"]).from_state(arrays | record["options"])
        sample = model.layout.read_datatree(tree)
        if record["approximation"]:
            sample = sample._replace(approximation=Approximation(*record["approximation"]))
        return SavedFit(model, sample, record["seed"], record["tune"])
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
