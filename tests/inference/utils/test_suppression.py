import warnings
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from bayeszoo.inference.utils.suppression import suppress_warnings


def test_overlapping_threads_restore_warning_filters():
    def warn_after(seconds):
        with suppress_warnings():
            sleep(seconds)
            warnings.warn("expected", stacklevel=1)

    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(3) as pool:
        before = list(warnings.filters)
        list(pool.map(warn_after, [0.01, 0.02, 0.03]))
        assert warnings.filters == before


def test_suppression_does_not_affect_other_threads():
    with (
        warnings.catch_warnings(action="error"),
        suppress_warnings(),
        ThreadPoolExecutor(1) as pool,
    ):
        warnings.warn("expected", stacklevel=1)
        with pytest.raises(UserWarning, match="theirs"):
            pool.submit(warnings.warn, "theirs").result()
