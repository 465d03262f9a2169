"""Option groups that several commands share, and the parsers of option values."""

import argparse
import csv
from pathlib import Path
from typing import Any, NoReturn

from bayeszoo.cli.exit_status import BAD_INPUT


class Parser(argparse.ArgumentParser):
    """An argument parser that reports an error on one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message}\n")


def parse_number_pair(text: str) -> tuple[float, float]:
    """Parse two comma-separated numbers, such as "2,3"."""
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected two numbers such as 2,3, not {text!r}"
        ) from None
    return first, second


def parse_noise(text: str) -> float | str:
    """Parse the value of --noise, which is "learn" or a probability."""
    try:
        return "learn" if text.lower() == "learn" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected learn or a number, not {text!r}") from None


def parse_name_list(text: str) -> list[str]:
    """Parse comma-separated names, with CSV quoting for those that contain a comma."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def parse_export_path(text: str) -> Path:
    """Parse the path of an exported table, which must be a Markdown, LaTeX or CSV file."""
    path = Path(text)
    if path.suffix.lower() not in (".md", ".tex", ".csv"):
        raise argparse.ArgumentTypeError(f"expected a .md, .tex or .csv file, not {text!r}")
    return path


def parse_header_row(text: str) -> int:
    """Parse the value of --header to a 1-based row number, or to 0 for "none"."""
    if text.lower() == "none":
        return 0
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a row number from 1, or none, not {text!r}")
    return int(text)


def build_common_options(include_sampling: bool = True) -> Parser:
    """Build the parent parser of the output options and, if `include_sampling`, the MCMC ones."""
    parser = Parser(add_help=False)
    group = parser.add_argument_group("common options")
    group.add_argument(
        "--out",
        type=Path,
        default=Path("reports/output"),
        help="a directory, the report's .html or the predictions' .csv (default: %(default)s)",
    )
    group.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    group.add_argument("--no-report", action="store_true", help="write no report")
    group.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    if include_sampling:
        exclusive_group = group.add_mutually_exclusive_group()
        exclusive_group.add_argument(
            "--exact", action="store_true", help="compute only the exact posterior, with no MCMC"
        )
        exclusive_group.add_argument(
            "--draws", type=int, help="draws per chain (default: until they mix, within a budget)"
        )
    return parser


def build_table_options() -> Parser:
    """Build the parent parser of the options that control how an input table is read."""
    parser = Parser(add_help=False)
    group = parser.add_argument_group("tables (CSV, TSV, xlsx, Parquet, or - for standard input)")
    group.add_argument("--drop-missing", action="store_true", help="omit rows with missing values")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, . or , where it is ambiguous",
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument(
        "--header",
        type=parse_header_row,
        metavar="ROW|none",
        help="the row of column names, from 1",
    )
    group.add_argument(
        "--encoding", metavar="NAME", help="of a text file that is not UTF-8, such as cp1251"
    )
    group.add_argument(
        "--exclude", type=parse_name_list, default=[], metavar="A,B", help="columns to ignore"
    )
    group.add_argument(
        "--keep-totals", action="store_true", help="use rows that look like totals or means"
    )
    return parser


def get_table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed `arguments` that are keyword arguments of `read_table`."""
    names = ("decimal", "sheet", "header", "encoding", "exclude", "keep_totals")
    return {name: getattr(arguments, name) for name in names}
