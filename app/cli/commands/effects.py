"""`bayeszoo effects`: default Bayes factors for all subsets of a formula's terms."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayeszoo.cli.analysis import fit_and_check
from bayeszoo.cli.options import get_table_options
from bayeszoo.cli.output import Output
from bayeszoo.inference.data.formula import parse_formula
from bayeszoo.inference.workflow.compare.result import MAX_DISPLAYED_MODELS
from bayeszoo.inference.workflow.compare.table import FactorTable
from bayeszoo.io.reading import read_table
from bayeszoo.io.terms import select_terms
from bayeszoo.models.default_tests.subsets import all_subsets

SCALE_OPTIONS = ("fixed_scale", "random_scale", "covariate_scale")


def run_command(arguments: Namespace, output: Output) -> None:
    """Compare all submodels of `arguments.formula`, then fit and check the best one."""
    output.protect_inputs(arguments.data)
    # The formula is parsed twice, since "." expands to columns that only the table can name.
    unexpanded = parse_formula(arguments.formula)
    required_names = [unexpanded.response, *unexpanded.predictors]
    table = read_table(arguments.data, required_names, **get_table_options(arguments))
    response = table.resolve_name(unexpanded.response)
    other_names = [
        name for name in table.names if name != response and name not in table.index_columns
    ]
    formula = parse_formula(arguments.formula, other_names)
    selection = select_terms(table, formula, drop_missing=arguments.drop_missing)
    output.add_notes(*selection.notes)

    stem = "effects" if arguments.data == "-" else Path(arguments.data).stem
    report_path = output.reserve_report_path(stem)
    export_paths = {
        name: output.reserve_path(path, "Bayes factor table")
        for name, path in {"table": arguments.table, "inclusion": arguments.inclusion}.items()
        if path
    }

    scales = {
        name: scale for name in SCALE_OPTIONS if (scale := getattr(arguments, name)) is not None
    }
    result = all_subsets(
        formula.text, selection.X, keep=arguments.keep, seed=arguments.seed, **scales
    )
    tables = {"table": result.table(), "inclusion": result.inclusion(arguments.matched)}
    best_models = result.table(most=MAX_DISPLAYED_MODELS)
    output.print_text(f"{result.headline}\n\n{best_models}\n\n{tables['inclusion']}\n")

    best_model = result.models[result.best]
    posterior, metrics = fit_and_check(best_model, arguments, output)
    coefficients = best_model.build_coefficient_table().to_text()
    output.print_text(
        f"\nIts coefficients in the data's units, with 95% intervals:\n{coefficients}\n"
    )
    output.metrics |= metrics | {
        "best": result.best,
        "null": result.null,
        "models": _get_table_metrics(tables["table"]),
        "inclusion": _get_table_metrics(tables["inclusion"]),
        "matched": arguments.matched,
        "methods": result.methods(),
    }

    for name, path in export_paths.items():
        output.report_file(name, tables[name].save(path))
    if report_path:
        from bayeszoo.reports.pages.default_test import build_default_test_page

        page = build_default_test_page(result, posterior)
        page = replace(page, record={**page.record, **output.provenance})
        output.report_file("report", page.write_html(report_path))


def _get_table_metrics(table: FactorTable) -> dict[str, dict[str, Any]]:
    """Return the JSON entries of each row of the Bayes factor `table`, by name."""
    return {
        row.name: {
            "log_bayes_factor": row.factor.log,
            "log_bayes_factor_error": row.factor.error,
            "probability": row.posterior,
        }
        for row in table.rows
    }
