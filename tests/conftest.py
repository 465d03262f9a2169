import os
import signal
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
# A run that is started in the background ignores Ctrl-C, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fitted():
    """The default fit of a model's example, by the name of its class."""
    import bayeszoo as bz

    return cache(lambda name: bz.fit(getattr(bz, name).example()))


@pytest.fixture(scope="session")
def data_directory():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def table(data_directory):
    """Features and labels of one of the small tables."""

    import pandas as pd

    def read_table(name):
        frame = pd.read_csv(data_directory / f"{name}.csv")
        return frame.iloc[:, :2], frame.iloc[:, 2]

    return read_table
