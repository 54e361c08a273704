"""Splits a statement into tokens that know their place, so that it can be edited as written.

They are coarser than those by which PostgreSQL's statements are vetted, and serve both engines.
The database has already judged the statement. A parser would respell it, drop its comments and
renumber its parameters, and its import alone costs more than a whole verdict may take.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from .lexis import BLANK, DOLLAR_QUOTE, ESCAPE_STRING, NAME, STRING, WORD, end_of_nested_comment

Kind = Literal["word", "name", "value", "sign"]


class Token(NamedTuple):
    kind: Kind
    """A name is quoted. A value is a parameter, or literals with commas between them."""
    text: str
    word: str
    """A word in capitals, a sign as it is, and otherwise empty."""
    start: int
    end: int
    depth: int
    """How many parentheses are around it."""


_NUMBER = r"\.?[0-9][\w.]*+"
# A list of a million keys is one token.
_LITERALS = rf"(?:{STRING}|{_NUMBER})(?:\s*+,\s*+(?:{STRING}|{_NUMBER}))*+"
_REST = rf"(?P<word>{WORD})|(?P<sign><>|!=|[<>=]=|::|\S)"

_PATTERNS = {
    "sqlite": re.compile(
        r"(?P<blank>[\s\ufeff]++|--[^\n]*+|/\*.*?(?:\*/|\Z))"
        rf"|(?P<value>[xX]{STRING}|{_LITERALS}|\?[0-9]*|[:@$]\w+)"
        rf"|(?P<name>{NAME}|`(?:[^`]++|``)*+`|\[[^\]]*+\])|{_REST}",
        re.DOTALL,
    ),
    "postgres": re.compile(
        rf"(?P<blank>{BLANK}|\A\ufeff)|(?P<comment>/\*)"
        rf"|(?P<value>{ESCAPE_STRING}|{_LITERALS}|\$[0-9]+"
        rf"|(?P<tag>{DOLLAR_QUOTE}).*?(?P=tag)|%(?:\(\w+\))?s\b|\?|(?<!:):\w+)"
        rf"|(?P<name>{NAME})|{_REST}",
        re.DOTALL,
    ),
}


def tokens_of(sql: str, dialect: str) -> Iterator[Token]:
    """Those of the first statement, without its comments or its semicolon."""
    pattern = _PATTERNS["sqlite" if dialect == "sqlite" else "postgres"]
    at = depth = 0
    begun = False
    while match := pattern.match(sql, at):
        kind, text, at = match.lastgroup, match[0], match.end()
        if kind == "comment":
            at = end_of_nested_comment(sql, match.start())
        elif text == ";":
            if begun:
                return
        elif kind != "blank":
            begun = True
            depth -= text == ")"
            word = text.upper() if kind in ("word", "sign") else ""
            yield Token(cast(Kind, kind), text, word, match.start(), at, depth)
            depth += text == "("


def name_of(token: Token, dialect: str) -> str:
    """As the database reads it: PostgreSQL folds a bare name, and SQLite every name."""
    if token.kind == "word":
        return token.text.lower()
    closer = token.text[-1]
    name = token.text[1:-1].replace(closer * 2, closer)
    return name.lower() if dialect == "sqlite" else name


def without_percent_signs(sql: str) -> str:
    """PostgreSQL's SQL with the same strings, fit to join a statement whose parameters are `%s`."""

    def escaped(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"' or "%" not in text:
            return text
        text = text if text[0] == "E" else "E" + text.replace("\\", "\\\\")
        return text.replace("%", "\\045")

    return re.sub(f"{NAME}|E?{STRING}", escaped, sql)
