"""The HTML blocks of a page. Each function returns `Markup`, and escapes any `str` argument."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from bayeszoo.inference.utils.display import TextTable
from bayeszoo.reports.style import render_svg


class LinkCard(NamedTuple):
    title: str
    description: str


@cache
def _get_environment() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined)


def render_template(name: str, **variables: Any) -> Markup:
    """Render templates/`name`.html with `variables`."""
    return Markup(_get_environment().get_template(f"{name}.html").render(variables))


def render_macro(name: str, *arguments: Any) -> Markup:
    """Call the macro `name` of templates/macros.html with `arguments`."""
    macro = getattr(_get_environment().get_template("macros.html").module, name)
    return Markup(macro(*arguments))


def _convert_to_mathml(latex: str, display: str) -> Markup:
    """Convert `latex`, with `display` "inline" or "block", adding the spaces around log."""
    return Markup(convert(latex.replace(r"\log ", r"\,\log\, "), display=display))


def render_paragraph(template: str, /, **values: Any) -> Markup:
    """A paragraph from the format string `template`, which may contain $LaTeX$.

    User-supplied text must be passed in `values`, so that it is never parsed.
    """
    segments = re.split(r"\$(.+?)\$", template)
    rendered = [
        _convert_to_mathml(segment, "inline") if index % 2 else escape(segment).format(**values)
        for index, segment in enumerate(segments)
    ]
    return Markup("<p>{}</p>").format(Markup().join(rendered))


def render_text(text: str) -> Markup:
    """A paragraph of literal `text`, which may come from the user."""
    return Markup("<p>{}</p>").format(text)


def render_formula(*lines: str) -> Markup:
    """Display mathematics. Each of `lines` is LaTeX, and must fit the width of a phone."""
    mathml = Markup().join(_convert_to_mathml(line, "block") for line in lines)
    return Markup('<div class="formula">{}</div>').format(mathml)


def render_table(table: TextTable) -> Markup:
    """An HTML table whose first column is the row header."""
    return render_macro("render_table", *table)


def render_steps(*items: Sequence[Markup]) -> Markup:
    """A numbered list, in which each of `items` is a sequence of blocks."""
    return render_macro("render_steps", items)


def render_details(summary: str, content: Markup) -> Markup:
    """A collapsed block that shows `summary` until it is expanded."""
    return Markup("<details><summary>{}</summary>{}</details>").format(summary, content)


def render_figure(figure: Figure, caption: str) -> Markup:
    """Embed `figure` as SVG. `caption` is also the alt text, so it must describe the figure."""
    encoded_svg = base64.b64encode(render_svg(figure).encode()).decode()
    return render_macro("render_figure", encoded_svg, caption)


def render_row(*figures: Markup) -> Markup:
    """Lay out `figures` side by side, or stacked on a narrow screen."""
    return Markup('<div class="row">{}</div>').format(Markup().join(figures))


def render_links(cards: Mapping[str, LinkCard]) -> Markup:
    """A list of links, from `cards` keyed by URL."""
    return render_macro("render_links", cards)
