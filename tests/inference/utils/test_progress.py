from types import SimpleNamespace

import pytest

from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils import progress


def test_logged_time_estimate_excludes_the_first_item(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=iter([0, *range(500, 900, 20)]).__next__, thread_time=float)
    monkeypatch.setattr(progress, "time", clock)
    assert list(progress.track_progress(range(12), "Sampling", 12)) == list(range(12))
    assert capsys.readouterr().err.splitlines()[0] == "Sampling: 25%, about 3 minutes left"


def test_extrapolated_cost_over_the_limit_raises_after_two_items(monkeypatch):
    clock = SimpleNamespace(monotonic=float, thread_time=iter(range(0, 99, 2)).__next__)
    monkeypatch.setattr(progress, "time", clock)
    items = iter(range(10**6))
    with pytest.raises(InputError, match=r"about 23 days of CPU time.*; do less"):
        list(progress.track_progress(items, "Predicting", 10**6, "do less"))
    assert next(items) == 2


def test_short_computation_prints_no_progress(capsys):
    assert list(progress.track_progress(range(12), "Sampling", 12)) == list(range(12))
    assert not capsys.readouterr().err
