"""`bayeszoo audit`: score samplers against the exact posteriors of the zoo's models."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from bayeszoo.cli.output import Output
from bayeszoo.cli.user_code import execute_file, parse_reference
from bayeszoo.inference.errors import InputError
from bayeszoo.inference.workflow.builtin_samplers import BUILTIN_SAMPLERS, Sampler, call_with_seed
from bayeszoo.models.registry import audit


def run_command(arguments: Namespace, output: Output) -> None:
    """Audit the built-in or user-defined samplers in `arguments.samplers`."""
    names: list[str] = []
    for name in arguments.samplers or ["bayeszoo"]:
        names.extend(BUILTIN_SAMPLERS if name == "all" else [name])
    samplers = {
        name: BUILTIN_SAMPLERS[name] if name in BUILTIN_SAMPLERS else _load_sampler(name, output)
        for name in names
    }
    report_path = output.reserve_report_path("audit")
    result = audit(samplers, arguments.models, arguments.seed, arguments.timeout, arguments.jobs)
    output.print_text(result)
    output.metrics["check_passed"] = result.passed
    output.metrics["rows"] = [row._asdict() for row in result.rows]
    if report_path:
        from bayeszoo.reports.report import report

        output.report_file("report", report(result, report_path, record=output.provenance))


def _load_sampler(reference: str, output: Output) -> Sampler:
    """Verify that `reference`, FILE.py:FUNCTION, exists, and return a picklable sampler for it."""
    path, name = parse_reference(reference)
    if not name:
        raise InputError(
            f"a sampler is all, {', '.join(BUILTIN_SAMPLERS)} or FILE.py:FUNCTION, "
            f"not {reference!r}"
        )
    output.protect_inputs(str(path))
    with execute_file(path) as namespace:
        if not callable(namespace.get(name)):
            raise InputError(f"{path} defines no function {name}")
    return partial(_run_user_sampler, path.resolve(), name)


def _run_user_sampler(path: Path, name: str, graph: Any, seed: int) -> Any:
    """Execute `path` again, in the audit's subprocess, and call its function `name` on `graph`."""
    with execute_file(path) as namespace:
        return call_with_seed(namespace[name], graph, seed)
