"""Execution of a user's Python file, to obtain the models or samplers that it defines."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from bayeszoo.inference.errors import InputError


class ObjectReference(NamedTuple):
    """The `path` of a Python file, and the `name` of a global in it, or "" if unspecified."""

    path: Path
    name: str


def parse_reference(text: str) -> ObjectReference:
    """Parse "FILE.py:NAME" or "FILE.py"."""
    path, _, name = text.rpartition(":")
    if path and name.isidentifier():
        return ObjectReference(Path(path), name)
    return ObjectReference(Path(text), "")


@contextmanager
def execute_file(path: Path) -> Iterator[dict[str, Any]]:
    """Execute the file at `path` with its directory on `sys.path`, and yield its globals.

    An exception from the file, or from the `with` block, becomes an InputError with a line number.
    """
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    original_path = sys.path
    original_argv = sys.argv
    original_modules = set(sys.modules)
    directory = path.resolve().parent
    sys.path = [str(directory), *original_path]
    sys.argv = [str(path)]
    try:
        with redirect_stdout(sys.stderr):  # stdout may be reserved for the JSON
            yield runpy.run_path(str(path))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == str(path)]
        location = f"{path}, line {line_numbers[-1]}" if line_numbers else str(path)
        raise InputError(f"{location}: {type(error).__name__}: {error}") from None
    finally:
        sys.path = original_path
        sys.argv = original_argv
        # Unload sibling modules, since a file in another directory may import the same names.
        for name in set(sys.modules) - original_modules:
            if (directory / f"{name}.py").is_file():
                del sys.modules[name]
