"""Atomic file writes, which replace only a file of the same kind that bayeszoo wrote."""

import mmap
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from bayeszoo.inference.errors import InputError

# A regular expression that matches the start of each kind of output file.
SIGNATURES = {
    "fit": rb"\x89HDF.*?bayeszoo_version",
    "report": rb"<!DOCTYPE html>.{0,2000}bayeszoo</title>",
    "table": rb"\xef\xbb\xbfrow,",
    "Bayes factor table": rb"(<!--|%) Written by bayeszoo|\xef\xbb\xbfmodel,null,BF10",
    "picture": rb"\x89PNG",
}


def check_writable(path: str | os.PathLike[str], kind: str) -> None:
    """Raise InputError unless a file of `kind` may be written at `path`. Nothing is changed."""
    with _convert_os_errors(path):
        target = Path(path).resolve()
        ancestor = next(directory for directory in target.parents if directory.exists())
        if not ancestor.is_dir():
            raise OSError(f"{ancestor} is a file")
        if not _is_replaceable(target, kind):
            existing = "a directory" if target.is_dir() else f"not a {kind} written by bayeszoo"
            raise OSError(f"the existing path is {existing}; move it, or choose another path")
        TemporaryFile(dir=ancestor).close()


def write_file(path: str | os.PathLike[str], kind: str, *parts: bytes | memoryview) -> None:
    """Write `parts` to `path` atomically. A replaced file keeps its permissions."""
    check_writable(path, kind)
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.part")
    with _convert_os_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("xb") as stream:
                if target.exists():
                    temporary_path.chmod(stat.S_IMODE(target.stat().st_mode))
                stream.writelines(parts)
                stream.flush()
                os.fsync(stream.fileno())  # some file systems report a full disk only here
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def _is_replaceable(target: Path, kind: str) -> bool:
    """Whether `target` is absent, empty, or matches the signature of `kind`."""
    try:
        status = target.stat()  # `exists` would hide a name that is too long
    except FileNotFoundError:
        return True
    if not stat.S_ISREG(status.st_mode):
        return False
    if not status.st_size:  # such as a caller's temporary file
        return True
    # Opened for writing, so that a read-only file raises.
    with target.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as content:
        return re.match(SIGNATURES[kind], content, re.DOTALL) is not None


@contextmanager
def _convert_os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Re-raise an OSError as an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
