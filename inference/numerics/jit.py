"""Decorators that compile numba kernels with the project's options."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable


@cache
def hash_sources(directory: Path) -> str:
    """Return a short digest of the Python sources in `directory`."""
    sources = b"".join(path.read_bytes() for path in sorted(directory.glob("*.py")))
    return sha256(sources).hexdigest()[:8]


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` in nopython mode with a disk cache. `options` go to `numba.njit`."""
    # numba keys its cache by name and checks only the defining file, so a caller would keep the
    # stale code of a callee from another file in the directory.
    function.__qualname__ += "_" + hash_sources(Path(inspect.getfile(function)).parent)
    # No fastmath: duplicated points must round identically, and the hard model needs infinities.
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    # A kernel would otherwise inherit `_nrt=False` from a helper that calls it.
    compiler = partial(compiler, _nrt=True, no_cfunc_wrapper=True)
    try:
        return compiler(cache=True)
    except RuntimeError:  # no writable cache directory, as in a read-only container
        return compiler(cache=False)


jit_helper = register_jitable(error_model="numpy", _nrt=False)
"""For a function that only kernels call, and that allocates no array.

It compiles and runs faster than a kernel: it has no Python wrapper and counts no references, and
numba does not compile it again for each constant, such as 0 or True, that a caller passes.
"""
jit_inline = partial(jit, inline="always")
jit_leaf = partial(jit, _nrt=False, forceinline=True)
"""For a kernel that allocates no array, where reference counting would dominate the cost."""
