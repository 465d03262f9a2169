"""Parse a model formula such as "y ~ a * b + (1|id)" into terms, without evaluating it."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

from bayeszoo.inference.errors import InputError

MAX_PRODUCT_OPERATORS = 12  # occurrences of "*", each of which can double the number of terms
FACTOR_FUNCTIONS = ("C", "factor")


class Term(NamedTuple):
    """The interaction of `columns`. A random term varies over the factors named in `groups`."""

    name: str
    columns: tuple[str, ...]
    groups: tuple[str, ...] = ()


class Formula(NamedTuple):
    """A parsed formula. `factors` names the columns that are categorical even if numeric."""

    text: str
    response: str
    fixed: tuple[Term, ...]
    random: tuple[Term, ...]
    factors: frozenset[str]

    @property
    def terms(self) -> tuple[Term, ...]:
        """The fixed terms followed by the random terms."""
        return (*self.fixed, *self.random)

    @property
    def predictors(self) -> list[str]:
        """The distinct column names on the right-hand side, in order of appearance."""
        names = (name for term in self.terms for name in (*term.columns, *term.groups))
        return list(dict.fromkeys(names))


def parse_formula(text: str, columns: Sequence[Any] = ()) -> Formula:
    """Parse and validate `text`. In "y ~ ." the dot expands to the other names in `columns`."""
    if not isinstance(text, str) or "~" not in text:
        raise InputError(f'expected a formula such as "y ~ a * b + (1|id)", not {text!r}')
    text = _expand_dot(text, columns)
    parsed = _parse_with_formulae(text)
    factors: set[str] = set()

    response = () if parsed.response is None else _read_column_names(parsed.response.term, factors)
    if len(response) != 1:
        raise InputError(f"the formula {text!r} needs one column to the left of the ~")

    fixed = [Term(term.name, _read_column_names(term, factors)) for term in parsed.common_terms]
    if all(term.columns for term in fixed):
        raise InputError(f"every model has an intercept, and the formula {text!r} removes it")
    random = [_read_random_term(term, factors) for term in parsed.group_terms]
    factors |= {name for term in random for name in term.groups}

    formula = Formula(
        text,
        response[0],
        _deduplicate_terms(fixed),
        _deduplicate_terms(random),
        factors=frozenset(factors),
    )
    if formula.response in formula.predictors or formula.response in factors:
        raise InputError(f"the response {formula.response!r} cannot be a predictor or a factor too")
    _validate_marginality(formula.fixed)
    return formula


def _expand_dot(text: str, columns: Sequence[Any]) -> str:
    """Replace a right-hand side of "." with every name in `columns` except the response."""
    left_side, _, right_side = text.rpartition("~")
    if right_side.strip() != ".":
        return text
    response = left_side.strip().strip("`")
    predictors = [f"`{name}`" for name in columns if name != response]
    return f"{left_side}~ {' + '.join(predictors) or 1}"


def _parse_with_formulae(text: str) -> Any:
    """Return the `formulae.terms.Model` of `text`, or raise InputError on a syntax error."""
    from formulae.parser import Parser
    from formulae.resolver import Resolver
    from formulae.scanner import Scanner
    from formulae.terms import Model

    if text.count("*") > MAX_PRODUCT_OPERATORS:
        raise InputError(
            f"a formula may contain at most {MAX_PRODUCT_OPERATORS} of *, not {text.count('*')}"
        )
    try:
        parser = Parser(Scanner(text).scan())
        tree = parser.parse()
        if not parser.at_end():  # formulae would silently ignore the remaining tokens
            raise ValueError(f"an operator is missing before {parser.peek().lexeme!r}")
        resolved = Resolver(tree).resolve()
    except Exception as error:  # formulae has no common exception class for syntax errors
        raise InputError(
            f"cannot read the formula {text!r}: {error}. Its operators are + - : * ** and |, and "
            f"a name with spaces or signs goes in `backticks`"
        ) from None
    return resolved if isinstance(resolved, Model) else Model(resolved)


def _read_random_term(term: Any, factors: set[str]) -> Term:
    """Convert a formulae group-specific `term`, adding columns wrapped in C() to `factors`."""
    columns = _read_column_names(term.expr, factors)
    groups = _read_column_names(term.factor, factors)
    return Term(f"{term.expr.name if columns else 1}|{term.factor.name}", columns, groups)


def _read_column_names(term: Any, factors: set[str]) -> tuple[str, ...]:
    """Return the columns of a formulae `term`, adding those wrapped in C() to `factors`."""
    components = getattr(term, "components", ())
    return tuple(_read_column_name(component, factors) for component in components)


def _read_column_name(component: Any, factors: set[str]) -> str:
    """Return the column that `component` names, adding it to `factors` if wrapped in C()."""
    call = getattr(component, "call", None)
    if call is None and isinstance(component.name, str) and component.reference is None:
        return component.name
    if call and call.callee in FACTOR_FUNCTIONS and len(call.args) == 1 and not call.kwargs:
        name = getattr(call.args[0], "name", None)
        if name:
            factors.add(name)
            return name
    raise InputError(
        f"{component.name} in the formula is not a plain column; compute it as a column of the "
        f"table. The one function is C(column), which reads numbers as the levels of a factor"
    )


def _deduplicate_terms(terms: list[Term]) -> tuple[Term, ...]:
    """Drop the intercept, and any term that only permutes an earlier one (b:a after a:b)."""
    unique_terms: dict[tuple[frozenset[str], ...], Term] = {}
    for term in terms:
        if term.columns or term.groups:
            unique_terms.setdefault((frozenset(term.columns), frozenset(term.groups)), term)
    return tuple(unique_terms.values())


def _validate_marginality(fixed: tuple[Term, ...]) -> None:
    """Raise InputError if an interaction in `fixed` lacks one of its lower-order terms.

    An interaction's effects sum to zero along each factor, so it cannot represent those terms.
    """
    column_sets = {frozenset(term.columns) for term in fixed}
    for term in fixed:
        for margin in combinations(term.columns, len(term.columns) - 1):
            if margin and frozenset(margin) not in column_sets:
                raise InputError(
                    f"the formula has {term.name} without {':'.join(margin)}; "
                    f"write {' * '.join(term.columns)}"
                )
