import os
import stat

import pytest

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.files import SIGNATURES, check_writable, write_file

TABLE = "\ufeffrow,p\r\n".encode()


@pytest.mark.parametrize("kind", SIGNATURES)
def test_write_file_over_another_kind_raises_and_keeps_it(tmp_path, kind):
    path = tmp_path / "thesis"
    path.write_text("row,years of work")
    with pytest.raises(InputError, match=f"not a {kind} written by bayeszoo"):
        write_file(path, kind, TABLE)
    assert path.read_text() == "row,years of work"


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_write_file_preserves_permissions_and_symbolic_links(tmp_path):
    path = tmp_path / "private.csv"
    link = tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    write_file(path, "table", TABLE)
    write_file(link, "table", TABLE, b"2,0.5\r\n")
    assert (link.is_symlink(), path.read_bytes()) == (True, TABLE + b"2,0.5\r\n")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_check_writable_creates_no_files(tmp_path):
    check_writable(tmp_path / "new" / "directory" / "a.csv", "table")
    assert not list(tmp_path.iterdir())
    for path, cause in [(tmp_path, "a directory"), (tmp_path / ("x" * 300), "too long")]:
        with pytest.raises(InputError, match=cause):
            check_writable(path, "table")
