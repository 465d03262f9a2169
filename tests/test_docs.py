"""The examples in the README, the docs and the notebook run as written."""

import doctest
import inspect
import io
import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

import nbformat
import numpy as np
import pymc as pm
import pytest
from nbclient import NotebookClient
from scipy import stats

import bayeszoo as bz
from bayeszoo.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = {"bayes-factors-own-models", "checking", "mixtures", "regression", "workflow"}


def find_code_blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def find_output_mismatches(source):
    """Run `source`, and return the output of each `print(...)  # text` that lacks its text.

    A line of that call's own output must start with the text.
    """
    outputs = defaultdict(io.StringIO)

    def record_print(*values, **options):
        print(*values, **options, file=outputs[inspect.currentframe().f_back.f_lineno])

    exec(compile(source, "example", "exec"), {"__name__": "example", "print": record_print})
    assert outputs
    mismatches = {}
    for line_number, line in enumerate(source.splitlines(), start=1):
        if match := re.fullmatch(r"print\(.*\)  # (.*?)(?:\.\.\.)?", line):
            output = outputs[line_number].getvalue()
            if not any(printed.startswith(match[1]) for printed in output.splitlines()):
                mismatches[line] = output
    return mismatches


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page.stem in SLOW_PAGES else ())
        for page in PAGES
        if find_code_blocks(page, "python")
    ],
)
def test_python_examples_print_their_expected_output(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "data", tmp_path / "tests" / "data")
    monkeypatch.chdir(tmp_path)
    assert find_output_mismatches("\n".join(find_code_blocks(page, "python"))) == {}


def test_expected_output_does_not_match_another_print_call():
    source = "print(True)  # True\nprint(False)  # True\n"
    assert find_output_mismatches(source) == {"print(False)  # True": "False\n"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    for line in "".join(find_code_blocks(page, "sh")).splitlines():
        arguments = shlex.split(line.removeprefix("uv run "), comments=True)
        if arguments[:1] == ["bayeszoo"]:
            assert build_parser().parse_args(arguments[1:]).command == arguments[1]
    for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", [name for name in bz.__all__ if not name.endswith("Error")])
def test_every_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"bz": bz, "np": np, "pm": pm, "stats": stats}
    text = inspect.cleandoc(getattr(bz, name).__doc__)
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


@pytest.mark.slow
def test_notebook_runs_and_displays_figures_and_check():
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "tour.ipynb", 4)).execute()
    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert sum("image/svg+xml" in data for data in outputs) == 2
    assert any("Check passed" in data.get("text/html", "") for data in outputs)
