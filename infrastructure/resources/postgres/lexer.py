"""Splits SQL into tokens as PostgreSQL does, so that text in quotes and comments stays text."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from ..relational.lexis import (
    BLANK,
    DOLLAR_QUOTE,
    ESCAPE_STRING,
    NAME,
    STRING,
    WORD,
    end_of_nested_comment,
)

Kind = Literal["word", "name", "string", "number", "parameter", "symbol"]

# A quote that is never closed runs to the end.
_TOKEN = re.compile(
    rf"""(?P<blank>{BLANK})
    |(?P<comment>/\*)
    |(?P<string>{ESCAPE_STRING}|{STRING}?)
    |(?P<name>(?:[uU]&)?{NAME}?)
    |(?P<word>{WORD})
    |(?P<number>[0-9]++)
    |(?P<parameter>\$[0-9]++)
    |(?P<dollars>{DOLLAR_QUOTE})
    |(?P<symbol>::|.)""",
    re.VERBOSE | re.DOTALL,
)
_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class Token(NamedTuple):
    kind: Kind
    value: str
    """A word in lower case, a name without its quotes, or else the text as written."""
    start: int
    end: int

    @property
    def bare(self) -> str:
        """The value of a keyword or a symbol, which nothing in quotes can pass for."""
        return self.value if self.kind in ("word", "symbol") else ""


def tokens_of(sql: str) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.match(sql, at):
        kind, text, start, at = match.lastgroup, match[0], at, match.end()
        if kind == "comment":
            at = end_of_nested_comment(sql, start)
        elif kind == "dollars":
            close = sql.find(text, at)
            at = len(sql) if close < 0 else close + len(text)
            yield Token("string", sql[start:at], start, at)
        elif kind == "word":
            yield Token("word", text.translate(_LOWER)[:63], start, at)
        elif kind == "name":
            yield Token("name", text.partition('"')[2][:-1].replace('""', '"')[:63], start, at)
        elif kind != "blank":
            yield Token(cast(Kind, kind), text, start, at)


def contents_of(string: Token) -> str:
    """Roughly what a string holds: enough to find the names in it."""
    if string.value.startswith("$"):
        return string.value.split("$", 2)[2].rsplit("$", 2)[0]
    return string.value.partition("'")[2].removesuffix("'").replace("''", "'")
