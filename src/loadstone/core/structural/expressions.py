"""The arithmetic that defines a parameter with `:=`. It is never evaluated as Python."""

import operator
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

from loadstone.core.structural.tokens import Tokens, mistake
from loadstone.core.wording import listing

MOST_NESTING = 30

_FUNCTIONS = ("abs", "exp", "log", "sqrt")
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}


class Step(NamedTuple):
    """One step of a calculation on a stack: a number, a name, a function or an operator."""

    kind: str
    text: str


class Definition(NamedTuple):
    """A parameter that is a function of labelled ones."""

    name: str
    text: str
    steps: tuple[Step, ...]

    @property
    def names(self) -> list[str]:
        """The labels, and the earlier definitions, that it uses."""
        return [text for kind, text in self.steps if kind == "name"]

    def value(self, known: Mapping[str, Any], library: ModuleType) -> Any:
        """Work it out from the known values, with the functions of NumPy or of PyTensor."""
        stack = []
        for kind, text in self.steps:
            if kind == "number":
                stack.append(library.full((), float(text)))
            elif kind == "name":
                stack.append(known[text])
            elif kind == "function":
                stack.append(getattr(library, text)(stack.pop()))
            else:
                right = stack.pop()
                stack.append(_OPERATORS[text](stack.pop(), right))
        return stack.pop()


def read_definition(name: str, tokens: Tokens) -> Definition:
    """Read what follows `:=`."""
    reader = _Reader(tokens)
    reader.sum(depth=0)
    if tokens:
        tokens.refuse("one of + - * / ^")
    return Definition(name, "".join(reader.words), tuple(reader.steps))


class _Reader:
    """Each method reads one level of R's order of operations."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.words: list[str] = []
        self.steps: list[Step] = []

    def sum(self, depth: int) -> None:
        self.product(depth)
        while sign := self._take("sign", "+", "-"):
            self.product(depth)
            self.steps.append(Step("operator", sign))

    def product(self, depth: int) -> None:
        self.power(depth)
        while sign := self._take("sign", "*", "/"):
            self.power(depth)
            self.steps.append(Step("operator", sign))

    def power(self, depth: int) -> None:
        if depth > MOST_NESTING:
            raise mistake(self.tokens.line, f"the expression nests more than {MOST_NESTING} deep")
        if sign := self._take("sign", "+", "-"):
            self.steps.append(Step("number", "0"))
        else:
            self.atom(depth)
            sign = self._take("sign", "^")
        if sign:
            self.power(depth + 1)
            self.steps.append(Step("operator", sign))

    def atom(self, depth: int) -> None:
        if number := self._take("number"):
            self.steps.append(Step("number", number))
            return
        name = self._take("name")
        if not self._take("sign", "("):
            self.steps.append(Step("name", name or self.tokens.refuse("a label or a number")))
            return
        if name and name not in _FUNCTIONS:
            raise mistake(self.tokens.line, f"{name}() is not one of {listing(_FUNCTIONS)}")
        self.sum(depth + 1)
        if not self._take("sign", ")"):
            self.tokens.refuse("')'")
        if name:
            self.steps.append(Step("function", name))

    def _take(self, kind: str, *texts: str) -> str | None:
        if text := self.tokens.take(kind, *texts):
            self.words.append(text)
        return text
