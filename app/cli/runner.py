"""Entry points: parse the arguments, run a command, and convert its errors to an exit status."""

from __future__ import annotations

import argparse
import gc
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from bayeszoo.cli.exit_status import BAD_INPUT, FAILED_CHECK, INTERRUPTED, SUCCESS
from bayeszoo.cli.interrupts import report_interrupt, start_interrupt_monitor
from bayeszoo.cli.options import Parser, build_common_options
from bayeszoo.cli.parser import build_parser
from bayeszoo.inference.errors import EvidenceError, InputError

if TYPE_CHECKING:
    from bayeszoo.cli.output import Output
    from bayeszoo.inference.core.model import Model

# Allocations between garbage collections. The imports create a million objects, and no garbage.
GC_THRESHOLD = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return its exit status."""
    if argv is None:  # a caller that passes argv keeps its own signal handling
        start_interrupt_monitor()
        argv = sys.argv[1:]
    arguments = build_parser().parse_args(list(argv) or ["--help"])

    def run_command(output: Output) -> None:
        module = import_module(f"bayeszoo.cli.commands.{arguments.command}")
        module.run_command(arguments, output)

    return _run_with_error_handling(run_command, arguments, shlex.join(["bayeszoo", *argv]))


def run_script(model: Model, name: str, check_graph: bool = False) -> NoReturn:
    """Fit, check and report `model`, and exit. This is the `__main__` block of models/`name`.py.

    `check_graph` is as in `bz.fit`.
    """
    from bayeszoo.cli.analysis import analyse_model

    parser = Parser(description=f"Fit and check: {model.title}.", parents=[build_common_options()])
    arguments = parser.parse_args()
    command_line = shlex.join(["python", f"models/{name}.py", *sys.argv[1:]])
    start_interrupt_monitor()
    run_command = partial(analyse_model, model, name, arguments, check_graph=check_graph)
    sys.exit(_run_with_error_handling(run_command, arguments, command_line))


def _run_with_error_handling(
    run_command: Callable[[Output], object], arguments: argparse.Namespace, command_line: str
) -> int:
    """Call `run_command` and return the exit status. Expected errors are printed on one line."""
    gc.set_threshold(GC_THRESHOLD)
    try:
        from bayeszoo.cli.output import Output

        output = Output(arguments, command_line)
        with warnings.catch_warnings():
            warnings.showwarning = output.add_warning
            run_command(output)
        output.print_json()
        sys.stdout.flush()
        return FAILED_CHECK if output.has_failed_check else SUCCESS
    except OSError as error:  # a full disk also affects the compiler's cache and redirected stdout
        print(f"bayeszoo: error: {error}", file=sys.stderr)
        _flush_or_close_stdout()
        return BAD_INPUT
    except (InputError, EvidenceError) as error:
        print(f"bayeszoo: error: {' '.join(str(error).split())}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED_CHECK
    except KeyboardInterrupt:
        report_interrupt()
        return INTERRUPTED


def _flush_or_close_stdout() -> None:
    """Flush stdout, or close it if that fails, so that Python does not fail again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()
