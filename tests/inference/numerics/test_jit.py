import subprocess
import sys

from bayeszoo.inference.numerics.jit import jit


def test_jit_without_writable_cache_still_compiles(monkeypatch):
    def double(x):
        return 2 * x

    assert jit(double).stats.cache_path
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    kernel = jit(double)
    assert (kernel(21), kernel.stats.cache_path) == (42, None)


def test_jit_cache_is_invalidated_when_a_callee_changes(tmp_path):
    source = "from bayeszoo.inference.numerics.jit import jit\n{}\n@jit\ndef {}():\n    return {}\n"
    (tmp_path / "caller.py").write_text(source.format("from callee import one", "two", "2 * one()"))
    command = [sys.executable, "-c", "from caller import two; print(two())"]
    for value in (1, 10):
        (tmp_path / "callee.py").write_text(source.format("", "one", value))
        assert int(subprocess.check_output(command, cwd=tmp_path)) == 2 * value
