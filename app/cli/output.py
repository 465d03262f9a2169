"""The destinations of a command's results: the terminal, one JSON object, and files."""

from __future__ import annotations

import io
import json
import math
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayeszoo.inference.core.check_result import Check
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.utils.arguments import validate_integer
from bayeszoo.inference.utils.files import check_writable

if TYPE_CHECKING:
    import pandas as pd

    from bayeszoo.inference.workflow.adequacy import ModelFit

# An --out with one of these suffixes was meant as a file, and must not be created as a directory.
FILE_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet", ".json", ".nc"),
    *(".pdf", ".png", ".svg", ".md", ".gz", ".zip"),
}


class Output:
    """Collects and emits the results of one command.

    Attributes:
        command_line: The command as typed, which the report records.
        directory: The directory of the output files.
        writes_report: Whether an HTML report is to be written.
        metrics: The JSON object that --json prints.
        notes: Messages about how the input was interpreted, for stderr, the JSON and the report.
    """

    def __init__(self, arguments: Namespace, command_line: str) -> None:
        validate_integer("--seed", arguments.seed)
        out: Path = arguments.out
        suffix = "" if os.path.isdir(out) else out.suffix.lower()  # noqa: PTH112 (never raises)
        is_report = suffix in (".html", ".htm")
        is_predictions = suffix == ".csv" and bool(getattr(arguments, "predict", None))
        if suffix in FILE_SUFFIXES and not is_predictions:
            raise InputError(
                f"--out {out} is a file's name; give a directory, the report's .html path or, when "
                f"predicting, a .csv path"
            )
        self.command_line = command_line
        self.directory = out.parent if is_report or is_predictions else out
        self.writes_report = not arguments.no_report
        self.metrics: dict[str, Any] = {"check_passed": None}
        self.notes: list[str] = []
        self._prints_json = arguments.json
        self._report_path = out if is_report else None
        self._predictions_path = out if is_predictions else None
        self._reserved_paths: list[Path] = []
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # some console encodings lack Greek letters

    @property
    def has_failed_check(self) -> bool:
        return self.metrics["check_passed"] is False

    @property
    def provenance(self) -> dict[str, str]:
        """The command line and any notes, for the report's record of how it was produced."""
        entries = {"command": self.command_line}
        if self.notes:
            entries["notes"] = " ".join(self.notes)
        return entries

    def print_text(self, text: object) -> None:
        """Print `text` to stdout, unless --json reserves stdout for the JSON object."""
        if not self._prints_json:
            print(text)

    def print_json(self) -> None:
        """Print `metrics` and `notes` as one JSON object, if --json was passed."""
        if self._prints_json:
            content = _convert_to_json(self.metrics | {"notes": self.notes})
            print(json.dumps(content, allow_nan=False, default=str))

    def add_notes(self, *notes: str) -> None:
        """Print `notes` to stderr, and keep them for the JSON and the report."""
        self.notes += notes
        for note in notes:
            print(f"note: {note}", file=sys.stderr)

    def add_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        """Add `message` as a note, unless it is a duplicate. Replaces `warnings.showwarning`."""
        note = " ".join(str(message).split())
        if note not in self.notes:
            self.add_notes(note)

    def report_check(self, check: Check, prefix: str = "") -> None:
        """Print the result of the MCMC `check`, and combine it into "check_passed"."""
        self.metrics["check_passed"] = not self.has_failed_check and check.passed
        self.print_text(f"Computation: {prefix}{check.headline}")

    def report_model_fit(self, model_fit: ModelFit) -> dict[str, Any]:
        """Print the result of the adequacy test `model_fit`, and return its JSON form."""
        self.print_text(f"Model:       {model_fit.headline}")
        return {
            "passed": model_fit.passed,
            "verdict": model_fit.headline,
            "p_values": model_fit.p_values,
        }

    def report_file(self, name: str, path: Path) -> None:
        """Print that the output `name` was written to `path`, and list it under "files"."""
        self.metrics.setdefault("files", {})[name] = str(path)
        self.print_text(f"{name.capitalize()}: {path}")

    def protect_inputs(self, *paths: str | None) -> None:
        """Prevent any output from overwriting `paths`. None and "-" (stdin) are ignored."""
        self._reserved_paths += [Path(path) for path in paths if path and path != "-"]

    def reserve_path(self, path: Path, kind: str) -> Path:
        """Verify that a file of type `kind` may be written to `path`, and reserve and return it.

        Call this before the computation, so that an invalid path fails early.
        """
        if any(_is_same_file(path, reserved) for reserved in self._reserved_paths):
            raise InputError(
                f"writing {path} would overwrite another file of this command; choose another "
                f"--out or --save"
            )
        check_writable(path, kind)
        self._reserved_paths.append(path)
        return path

    def reserve_report_path(self, stem: str) -> Path | None:
        """Reserve the report's path, by default `stem`.html. Return None with --no-report."""
        if not self.writes_report:
            return None
        return self.reserve_path(self._report_path or self.directory / f"{stem}.html", "report")

    def reserve_table_path(self, stem: str, name: str) -> Path:
        """Reserve the path of the output table `name`, by default `stem`-`name`.csv."""
        if name == "predictions" and self._predictions_path:
            return self.reserve_path(self._predictions_path, "table")
        if self._report_path:
            stem = self._report_path.stem
        return self.reserve_path(self.directory / f"{stem}-{name}.csv", "table")

    def write_table(self, name: str, frame: pd.DataFrame, path: Path) -> None:
        """Write `frame`, the output table `name`, to the reserved `path` as CSV."""
        from bayeszoo.io.writing import write_csv

        if self.has_failed_check:  # the file may be shared without the report
            frame = frame.assign(warning="the fit failed its check: do not trust these numbers")
        write_csv(frame, path)
        self.report_file(name, path)


def _is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths, which need not exist, refer to one file."""
    if all(map(os.path.exists, (first, second))):
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _convert_to_json(value: Any) -> Any:
    """Recursively convert arrays in `value` to lists, and infinities and NaN to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
