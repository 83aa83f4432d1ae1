"""Read a model in lavaan's syntax: what the text says, before any default is added."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import NamedTuple

from loadstone.core.errors import InputError
from loadstone.core.structural.expressions import Definition, read_definition
from loadstone.core.structural.tokens import ODD_NAMES, RELATIONS, Tokens, mistake, statements

LOADING = "=~"
SLOPE = "~"
COVARIANCE = "~~"
MEAN = "~1"

MOST_TERMS = 20_000


class Free:
    """Stands for NA, which frees a parameter that a default would fix."""


type Modifier = float | str | type[Free]
"""A fixed value, a label or NA."""


class Term(NamedTuple):
    """One parameter, as the text gives it."""

    lhs: str
    op: str
    rhs: str
    """Empty for a mean."""
    modifiers: tuple[tuple[Modifier, ...], ...] = ()
    """Each is one value for all groups, or a value for each."""
    line: int = 0

    @property
    def key(self) -> tuple[str, str, str]:
        """What tells parameters apart. The two sides of a covariance may change places."""
        lhs, rhs = sorted([self.lhs, self.rhs]) if self.op == COVARIANCE else (self.lhs, self.rhs)
        return lhs, self.op, rhs


class Written(NamedTuple):
    """All that a text says."""

    terms: list[Term]
    definitions: list[tuple[Definition, int]]
    """Each with its line."""

    @property
    def factors(self) -> list[str]:
        """The names on the left of =~, in the order of their first mention."""
        return list(dict.fromkeys(each.lhs for each in self.terms if each.op == LOADING))

    @property
    def columns(self) -> dict[str, int]:
        """Every other name of a variable, with the first line that mentions it."""
        lines: dict[str, int] = {}
        for term in self.terms:
            lines.setdefault(term.lhs, term.line)
            lines.setdefault(term.rhs, term.line)
        others = {"", *self.factors}
        return {name: line for name, line in lines.items() if name not in others}


def read(text: str) -> Written:
    """Read the statements of a text."""
    written = Written([], [])
    for tokens in statements(text):
        line = tokens.line
        left = _names(tokens)
        op = tokens.sign(*RELATIONS) or tokens.refuse("'+' or one of =~ ~ ~~ :=")
        if op == ":=" and len(left) > 1:
            raise mistake(line, "only one name can be defined at a time")
        if op == ":=":
            written.definitions.append((read_definition(left[0], tokens), line))
            continue
        right = _right_side(op, tokens)
        if len(written.terms) + len(left) * len(right) > MOST_TERMS:
            raise mistake(line, f"a structure may have at most {MOST_TERMS:,} terms")
        written.terms.extend(term._replace(lhs=name) for name in left for term in right)
    if not written.terms:
        raise InputError("The structure has no statement, such as 'visual =~ x1 + x2 + x3'.")
    return written


def from_listing(listed: Mapping[str, Iterable[object]]) -> Written:
    """Return what a dict says: that each factor is measured by its columns."""
    terms = [Term(factor, LOADING, str(name)) for factor, each in listed.items() for name in each]
    return Written(terms, [])


def _names(tokens: Tokens) -> list[str]:
    names: list[str] = []
    while not names or tokens.sign("+"):
        names.append(tokens.take("name") or tokens.refuse("a variable's name"))
        if tokens.sign("("):
            raise mistake(tokens.line, f"{names[-1]}() is not supported")
    return names


def _right_side(op: str, tokens: Tokens) -> list[Term]:
    """Read terms, with no left side yet. One that is repeated gathers its modifiers."""
    terms: dict[str, Term] = {}
    while not terms or tokens.sign("+"):
        term = _term(op, tokens)
        earlier = terms[term.rhs].modifiers if term.rhs in terms else ()
        if term.rhs in terms and not earlier + term.modifiers:
            raise mistake(term.line, f"{term.rhs or '1'!r} is listed twice")
        terms[term.rhs] = term._replace(modifiers=earlier + term.modifiers)
    if tokens:
        tokens.refuse("'+' or '*'")
    return list(terms.values())


def _term(op: str, tokens: Tokens) -> Term:
    """Read a variable, or the 1 of a mean, after any modifiers."""
    parts = [_values(tokens)]
    while tokens.sign("*"):
        parts.append(_values(tokens))
    *modifiers, last = parts
    match last:
        case (str(name),) if name:
            return Term("", op, name, tuple(modifiers), tokens.line)
        case (value,) if value is Free:  # A name, such as that of negative affect.
            return Term("", op, "NA", tuple(modifiers), tokens.line)
        case (1.0,) if op == SLOPE:
            return Term("", MEAN, "", tuple(modifiers), tokens.line)
        case (0.0,) if op == SLOPE and not modifiers:
            return Term("", MEAN, "", ((0.0,),), tokens.line)
    raise mistake(
        tokens.line, f"a term must end in a variable's name or, after ~, in 1. {ODD_NAMES}"
    )


def _values(tokens: Tokens) -> tuple[Modifier, ...]:
    """Read one value, or c(...) with one for each group."""
    first = _value(tokens)
    if not tokens.sign("("):
        return (first,)
    if first not in ("c", "label"):
        raise mistake(tokens.line, f"{first}() is not supported. Use a number, NA, a label or c()")
    values = [_value(tokens)]
    while tokens.sign(","):
        values.append(_value(tokens))
    if not tokens.sign(")"):
        tokens.refuse("',' or ')'")
    return tuple(values)


def _value(tokens: Tokens) -> Modifier:
    if name := tokens.take("name"):
        return Free if name == "NA" else name
    if (quoted := tokens.take("quoted")) is not None:
        return quoted
    is_bracketed = tokens.sign("(")
    sign = tokens.sign("-") or ""
    number = float(sign + (tokens.take("number") or tokens.refuse("a name or a number")))
    if is_bracketed and not tokens.sign(")"):
        tokens.refuse("')'")
    if not isfinite(number):
        raise mistake(tokens.line, "a number is too large")
    return number
