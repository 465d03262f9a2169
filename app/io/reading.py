"""`read_table`: decompression, text decoding, and format detection by magic bytes."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from bs4.dammit import UnicodeDammit

from bayeszoo.inference.data.labels import format_values
from bayeszoo.inference.errors import InputError
from bayeszoo.io.delimited import UNCLOSED_QUOTE_MESSAGE, read_delimited
from bayeszoo.io.header import HeaderHints
from bayeszoo.io.parquet import read_parquet
from bayeszoo.io.table import MAX_BYTES, Table
from bayeszoo.io.totals import drop_summary_rows
from bayeszoo.io.workbook import read_workbook

ZIP_MAGIC = b"PK\x03\x04"  # also xlsx and ods
XLS_MAGIC = b"\xd0\xcf\x11\xe0"
PARQUET_MAGIC = b"PAR1\x15"
COMPRESSION_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # of an xlsx and an ods archive
# Tried in order, after any byte-order mark. Statistical detectors misread short UTF-8 files.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
READ_CHUNK_BYTES = 2**24
SIZE_LIMIT_MESSAGE = f"it exceeds the limit of {MAX_BYTES:,} bytes"


class _Utf8Text(NamedTuple):
    """A file's `content` transcoded to UTF-8, and `notes` that report a guessed encoding."""

    content: bytes
    notes: list[str]


def read_table(
    source: str | Path,
    names: Sequence[str] = (),
    *,
    decimal: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    exclude: Sequence[str] = (),
    keep_totals: bool = False,
) -> Table:
    """Read delimited text, a workbook or Parquet from the path `source`, or from stdin for "-".

    `names` are columns that the table should have, which help to locate its header. The keyword
    arguments are the command-line options of the same names, with `header=0` for `--header none`.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}")
    source_name = "standard input" if str(source) == "-" else str(source)
    hints = HeaderHints(header, names)
    notes: list[str] = []
    try:
        content = _read_content(source)
        if content.startswith((ZIP_MAGIC, XLS_MAGIC)):
            table = read_workbook(source_name, content, sheet, hints)
        elif content.startswith(PARQUET_MAGIC):
            table = read_parquet(source_name, content)
        else:
            content, notes = _transcode_to_utf8(content, encoding)
            table = read_delimited(source_name, content, decimal, hints)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or truncated ({error})"
        raise InputError(f"cannot read {source_name}: {cause}") from None
    except csv.Error:
        raise InputError(
            f"{source_name}: a cell is too long, or {UNCLOSED_QUOTE_MESSAGE}"
        ) from None
    except InputError as error:
        raise InputError(f"{source_name}: {error}") from None
    table = replace(table, decimal=decimal, notes=(*notes, *table.notes))
    if not keep_totals:
        table = drop_summary_rows(table)
    return table.drop_columns(exclude, required_names=names)


def _read_content(source: str | Path) -> bytes:
    """Read the file `source`, or stdin for "-", and decompress zip, gzip, bzip2 or xz."""
    if str(source) == "-":
        content = _read_stream(sys.stdin.buffer)
    elif Path(source).stat().st_size > MAX_BYTES:
        raise InputError(SIZE_LIMIT_MESSAGE)
    else:
        with Path(source).open("rb") as stream:
            content = _read_stream(stream)
    if content.startswith(ZIP_MAGIC):
        return _extract_zip_member(content)
    compression = COMPRESSION_BY_MAGIC.get(content[:3])
    return _read_stream(compression.open(io.BytesIO(content))) if compression else content


def _extract_zip_member(content: bytes) -> bytes:
    """Extract the only file of the zip archive `content`. A workbook is returned unchanged."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
    if WORKBOOK_MEMBERS & set(names):
        return content
    if len(names) != 1:
        raise InputError(f"it is an archive of {format_values(names)}; extract the table")
    try:
        return _read_stream(archive.open(names[0]))
    except RuntimeError:
        raise InputError(
            "the archive is encrypted, or its compression is unsupported; extract the table"
        ) from None


def _read_stream(stream: IO[bytes]) -> bytes:
    """Read `stream` in chunks, up to `MAX_BYTES`, since a pipe or archive has no known size."""
    buffer = io.BytesIO()
    while buffer.write(stream.read(READ_CHUNK_BYTES)):
        if buffer.tell() > MAX_BYTES:
            raise InputError(SIZE_LIMIT_MESSAGE)
    return buffer.getvalue()


def _transcode_to_utf8(content: bytes, encoding: str | None) -> _Utf8Text:
    """Transcode `content` from `encoding` or, if that is None, from the first valid `ENCODINGS`."""
    if not content:
        raise InputError("it is empty")
    if encoding:
        try:
            content = content.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"--encoding {encoding} cannot read it: {error}") from None
    decoded = UnicodeDammit(content, user_encodings=ENCODINGS)
    text = decoded.unicode_markup
    if text is None or "\0" in text:
        raise InputError("it is not a text, xlsx or Parquet table, or it needs --encoding")
    notes = []
    if decoded.original_encoding not in (None, "utf-8"):
        notes.append(
            f"The file is not UTF-8, and was read as {decoded.original_encoding}; "
            f"--encoding names another encoding."
        )
    return _Utf8Text(text.encode(), notes)
