"""The source directories that a warning skips, so that it is attributed to the caller's line."""

import os
from pathlib import Path

LIBRARY_PREFIXES = tuple(
    f"{Path(__file__).parents[2] / package}{os.sep}" for package in ("inference", "models")
)
"""The value of `skip_file_prefixes` in `warnings.warn`."""
