"""Call a function in a subprocess, so that a crash or hang cannot affect the caller."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


class IsolatedError(RuntimeError):
    """The subprocess raised an exception or exited without a result."""


def call_isolated[T](function: Callable[[], T], timeout: float) -> T:
    """Return `function()` from a subprocess. Raise IsolatedError, or TimeoutError.

    `timeout` is in seconds. This uses `subprocess`, because a Dask worker may not start
    multiprocessing children.
    """
    import cloudpickle

    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "call").write_bytes(pickle.dumps((sys.path, cloudpickle.dumps(function))))
        command = [sys.executable, "-P", "-m", __name__, name]
        # A file and not a pipe, which the sampler's child processes could keep open.
        with (directory / "log").open("wb") as log:
            try:
                process = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=timeout
                )
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"no result in {timeout:g} s") from None
        if not (directory / "result").exists():
            raise IsolatedError(f"the process died with status {process.returncode}")
        succeeded, result = pickle.loads((directory / "result").read_bytes())
    if not succeeded:
        raise IsolatedError(result)
    return result


def _run_pickled_call(directory: Path) -> None:
    """Call the function pickled in `directory`, and pickle its outcome there."""
    sys.path, payload = pickle.loads((directory / "call").read_bytes())
    try:
        outcome = (True, pickle.loads(payload)())
    except Exception as error:
        outcome = (False, f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}")
    (directory / "result").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _run_pickled_call(Path(sys.argv[1]))
