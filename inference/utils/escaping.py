"""Escaping of user-supplied text for spreadsheets, Markdown and LaTeX."""

import re

# A spreadsheet set up for semicolons or tabs also starts a cell after one of those.
FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@＝＋－＠])")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
LATEX_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    # The line break that ends the row above would take these as its own arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "{-}",  # two would join into a dash
}


def replace_unprintable(text: str) -> str:
    """Replace line breaks and other unprintable characters in `text` with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def escape_spreadsheet(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would parse `text` as a formula."""
    return text if NUMBER.fullmatch(text) else FORMULA_START.sub(r"\1'", text)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown metacharacters escaped."""
    return re.sub(r"[\\`*_{}\[\]<>|&$~^@#]", r"\\\g<0>", replace_unprintable(text))


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX metacharacters escaped."""
    return "".join(
        LATEX_ESCAPES.get(character, character) for character in replace_unprintable(text)
    )
