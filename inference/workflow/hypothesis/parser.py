"""A parser from hypothesis text to constraint graphs. Only arithmetic AST nodes are accepted."""

import ast
import math
import operator
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from bayeszoo.inference.errors import InputError

# In characters. Bounds the depth of the syntax tree.
MAX_TEXT_LENGTH = 500
# Names or labels listed in an error message.
MAX_SUGGESTIONS = 8
OPERATORS: dict[type, Callable[..., Variable]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}
RELATIONS = {ast.Eq: "=", ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<="}
SYNONYMS = {"≤": "<=", "≥": ">=", "−": "-", "&": " and ", ",": " and "}
GRAMMAR_HINT = (
    'write variables and numbers with + - * / and = < >, joined by "and", as in "mu = 0", '
    '"a < b < c" or "-0.1 < d < 0.1"'
)


class Quantity(NamedTuple):
    """A named array of the model. `labels` has the coords of each axis, or else its indices."""

    graph: Variable
    labels: Sequence[Sequence[Any]]


class Constraint(NamedTuple):
    """The condition `residual` `relation` 0, where `relation` is "=", ">" or ">="."""

    residual: Variable
    relation: str


def parse_hypothesis(text: Any, quantities: Mapping[str, Quantity]) -> list[Constraint]:
    """Return a constraint for each comparison in `text`, over the model's `quantities` by name.

    A comparison of arrays is elementwise. Raises InputError if `text` is outside the grammar.
    """
    if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_TEXT_LENGTH:
        raise InputError(
            f"a hypothesis is text of 1 to {MAX_TEXT_LENGTH} characters, got "
            f"{reprlib.repr(text)}: {GRAMMAR_HINT}"
        )
    symbols: dict[str, Variable] = {}

    def substitute_symbol(match: re.Match[str]) -> str:
        name, subscript = match.groups()
        symbol = f"_{len(symbols)}_"
        symbols[symbol] = _index_quantity(name, subscript, quantities[name])
        return f" {symbol} "

    def build_expression(node: ast.AST) -> Variable:
        match node:
            case ast.Name(symbol) if symbol in symbols and symbol not in text:
                return symbols[symbol]
            case ast.Name(name) | ast.Subscript(ast.Name(name)) if name not in symbols:
                suggestions = get_close_matches(name, quantities, n=MAX_SUGGESTIONS, cutoff=0)
                raise InputError(
                    f"the model has no variable {name!r}; the nearest are {suggestions}"
                )
            case ast.Constant(int(x) | float(x)) if type(x) is not bool and math.isfinite(x):
                return pt.constant(np.float64(x))
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](build_expression(operand))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return OPERATORS[type(op)](build_expression(left), build_expression(right))
        raise SyntaxError

    def build_constraints(node: ast.AST) -> list[Constraint]:
        match node:
            case ast.BoolOp(ast.And(), clauses):
                return [item for clause in clauses for item in build_constraints(clause)]
            case ast.Compare(first, ops, others) if {*map(type, ops)} <= {*RELATIONS}:
                operand_pairs = pairwise(map(build_expression, [first, *others]))
                return [
                    _create_constraint(RELATIONS[type(op)], left, right)
                    for op, (left, right) in zip(ops, operand_pairs, strict=True)
                ]
        raise SyntaxError

    # Substitute the names first, since `1|id_sigma` and `lambda` are not Python identifiers.
    name_pattern = "|".join(map(re.escape, sorted(quantities, key=len, reverse=True))) or "(?!)"
    reference_pattern = rf"(?<![\w.])({name_pattern})(?!\w)(?:\[((?:[^][]|\[[^][]*\])*)\])?"
    source = re.sub(reference_pattern, substitute_symbol, text)
    source = re.sub("(?<![<>=!])=(?!=)", "==", source).translate(str.maketrans(SYNONYMS))
    try:
        if "#" in source:  # `ast.parse` would discard the remainder as a comment
            raise SyntaxError
        return build_constraints(ast.parse(" ".join(source.split()), mode="eval").body)
    except InputError:
        raise
    except SyntaxError, ValueError, OverflowError, RecursionError:
        raise InputError(f"cannot read the hypothesis {text!r}: {GRAMMAR_HINT}") from None


def _create_constraint(relation: str, left: Variable, right: Variable) -> Constraint:
    """Convert the comparison `left` `relation` `right` to a comparison of a residual with 0."""
    if left.ndim and right.ndim and left.type.shape != right.type.shape:
        raise InputError(f"cannot compare the shapes {left.type.shape} and {right.type.shape}")
    residual = right - left if "<" in relation else left - right
    return Constraint(residual, relation.replace("<", ">"))


def _index_quantity(name: str, subscript: str | None, quantity: Quantity) -> Variable:
    """Return the entry of `quantity` at the comma-separated `subscript`, or all of it if None.

    Subscripts are always ArviZ labels, never positions, so that `b[1]` is unambiguous.
    """
    graph = quantity.graph.astype("float64")
    if subscript is None:
        return graph
    ndim = len(quantity.labels)
    tokens = subscript.split(",") if ndim > 1 else [subscript]
    if len(tokens) != ndim:
        raise InputError(f"{name!r} takes {ndim} indices, got [{subscript}]")
    indices = []
    for token, axis_labels in zip(tokens, quantity.labels, strict=True):
        labels = list(map(str, axis_labels))
        label = token.strip().strip("'\"")
        if labels.count(label) != 1:
            raise InputError(
                f"{name!r} has no unique entry {label!r}; "
                f"its labels begin {labels[:MAX_SUGGESTIONS]}"
            )
        indices.append(labels.index(label))
    return graph[*indices]
