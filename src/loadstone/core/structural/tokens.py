"""A model's text, cut into statements of words, numbers and signs."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from loadstone.core.errors import InputError

MOST_LETTERS = 200_000

RELATIONS = ("=~", "~~", "~", ":=")

ODD_NAMES = "A name that is a number, or has spaces or signs in it, goes in `backticks`"

_UNSUPPORTED = {
    "<-": "an assignment in R. Give only the text between the quotes",
    "==": "a constraint. To make parameters equal, give them one label",
    "<": "an inequality constraint",
    ">": "an inequality constraint",
    "<~": "a composite, or formative factor",
    "~*~": "a scale factor",
    "|": "a threshold. Name the ordinal columns with ordinal=",
    ":": "an interaction, a level of a multilevel model, or a block for one group",
    "?": "a starting value. Leave it out, since the search finds its own",
}
_TOKEN = re.compile(
    r"""
    (?P<skipped> [^\S\n]+ | [#!].* )
    | (?P<end> [\n;] )
    | (?P<number> (?: [0-9]+\.?[0-9]* | \.[0-9]+ ) (?: [eE][-+]?[0-9]+ )? (?![\w.]) )
    | (?P<name> [\w.]+ | `[^`\n]+` )
    | (?P<quoted> "[^"\n]*" | '[^'\n]*' )
    | (?P<sign> ~\*~ | =[ ]*~ | ~[ ]*~ | <~ | <- | := | == | . )
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    """A name, a number, quoted text or a sign, with the line that it stands on."""

    kind: str
    text: str
    line: int

    @property
    def is_relation(self) -> bool:
        """Whether it is the operator between a statement's two sides."""
        return self.kind == "sign" and self.text in RELATIONS


class Tokens:
    """The tokens of one statement, read from left to right."""

    def __init__(self, tokens: list[Token]) -> None:
        self._left = tokens[::-1]
        self.line = tokens[0].line

    def __bool__(self) -> bool:
        return bool(self._left)

    def take(self, kind: str, *texts: str) -> str | None:
        """Return the next token's text and pass it, if it is of this kind and one of any texts."""
        if not self._left or self._left[-1].kind != kind:
            return None
        if texts and self._left[-1].text not in texts:
            return None
        token = self._left.pop()
        self.line = token.line
        return token.text

    def sign(self, *texts: str) -> str | None:
        """Take the next token if it is one of these signs."""
        return self.take("sign", *texts)

    def refuse(self, expected: str) -> NoReturn:
        """Say what should have come next."""
        if not self._left:
            raise mistake(self.line, f"the statement ends where {expected} should follow")
        _, text, line = self._left[-1]
        raise mistake(line, f"expected {expected}, but found {text!r}. {ODD_NAMES}")


def mistake(line: int, what: str) -> InputError:
    """Return the error for something on one line of the text."""
    return InputError(f"Line {line} of the structure: {what}.")


def statements(text: str) -> list[Tokens]:
    """Cut text into statements. A line without a relation of its own continues a statement."""
    if len(text) > MOST_LETTERS:
        raise InputError(f"A structure may have {MOST_LETTERS:,} letters, not {len(text):,}.")
    found: list[list[Token]] = []
    is_whole = True
    for line in _lines(text):
        has_relation = any(token.is_relation for token in line)
        if not found or (has_relation and is_whole):
            found.append([])
            is_whole = False
        found[-1] += line
        is_whole |= has_relation
    return list(map(Tokens, found))


def _lines(text: str) -> Iterator[list[Token]]:
    number = 1
    line: list[Token] = []
    for match in _TOKEN.finditer("\n".join(text.splitlines()) + "\n"):
        kind, word = str(match.lastgroup), match[0]
        if kind == "end":
            if line:
                yield line
            line = []
            number += word == "\n"
        elif kind == "sign":
            if word in _UNSUPPORTED:
                raise mistake(number, f"{word!r} is not supported. It means {_UNSUPPORTED[word]}")
            line.append(Token(kind, word.replace(" ", ""), number))
        elif kind != "skipped":
            line.append(Token(kind, word[1:-1] if word[0] in "`\"'" else word, number))
