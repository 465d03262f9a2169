"""Single-threaded BLAS, for the many small factorizations of a chain or a quadrature.

BLAS threads gain little there, and cost several times over when they compete for the cores.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_lock = Lock()
_limit = ExitStack()
_reference_count = 0


@cache
def _get_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy loads a separate BLAS)

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so it is reference-counted."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limit.close()
