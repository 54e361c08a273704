"""Splits SQL into tokens as each engine does, so that text in quotes and comments stays text.

It is no parser: the database judges the statement. Tokens know their place in the text, so a
statement can be edited without respelling it, dropping its comments or renumbering its parameters.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from .statement_cache import LONGEST_REMEMBERED, remembered

Kind = Literal["word", "name", "literal", "parameter", "symbol"]

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_WORD = rf"[{_LETTER}][{_LETTER}0-9$]*+"
_STRING = r"'(?:[^']++|'')*+'"
_NAME = r'"(?:[^"]++|"")*+"'
_SPACE = r"[ \t\n\r\f\v]"
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'"
# In PostgreSQL a string continues after a line break, and an escape string keeps its escapes.
_LINE_BREAK = rf"(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:{_SPACE}|--[^\n\r]*+)*+"
_DOLLAR_QUOTED = rf"(?P<tag>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$).*?(?:(?P=tag)|\Z)"
# 0x1F and 1_000 are numbers from PostgreSQL 16 on. Earlier releases read a number and then a word.
_NEWER_NUMBER = rf"(?:0[xXoObB][0-9a-fA-F_]++|[0-9]++_[0-9_]++)(?![{_LETTER}$])"
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


class Token(NamedTuple):
    kind: Kind
    """A name is quoted, and a word is not. A literal can be a whole list, such as `1, 'a', 2`."""
    text: str
    value: str
    """A word or a name as the engine reads it. For other kinds, the text."""
    start: int
    end: int
    depth: int
    """How many parentheses are around it."""

    @property
    def keyword(self) -> str:
        """A word in lower case, or a symbol. It is empty for anything in quotes."""
        return self.value if self.kind in ("word", "symbol") else ""

    def strings(self) -> list[str]:
        """The contents of a literal's strings, with backslash escapes left as they are."""
        if self.text.startswith("$"):
            return [self.text.split("$", 2)[2].rsplit("$", 2)[0]]
        quoted = re.findall(_ESCAPED if self.text[0] in "eE" else _STRING, self.text, re.DOTALL)
        return [it[1:-1].replace("''", "'") for it in quoted]


@dataclass(frozen=True, eq=False)
class Dialect:
    name: str
    pattern: re.Pattern[str]
    longest_name: int | None
    """Longer names are cut to this many characters."""
    folds_quoted_names: bool
    placeholder: re.Pattern[str] | None = None
    """Drivers' placeholders, which the engine itself would read as operators and words."""

    def tokens(self, sql: str) -> Iterator[Token]:
        """A short statement is read several times over, and so is remembered."""
        return iter(_all_tokens(sql, self)) if len(sql) <= LONGEST_REMEMBERED else self.scan(sql)

    def scan(self, sql: str) -> Iterator[Token]:
        at = depth = 0
        while match := self.pattern.match(sql, at):
            kind, text, start, at = match.lastgroup, match[0], at, match.end()
            if kind == "nested_comment":
                at = _end_of_nested_comment(sql, start)
            elif kind != "blank":
                value = self._identifier(text, kind) if kind in ("word", "name") else text
                depth -= text == ")"
                yield Token(cast(Kind, kind), text, value, start, at, depth)
                depth += text == "("

    def first_statement(self, sql: str) -> Iterator[Token]:
        """Its tokens, without semicolons, and with each placeholder as one parameter."""
        done_to = 0
        for token in self.tokens(sql):
            if token.text == ";":
                if done_to:
                    return
            elif token.start >= done_to:
                pattern = self.placeholder if token.kind == "symbol" else None
                if pattern and (it := pattern.match(sql, token.start)):
                    token = Token("parameter", it[0], it[0], *it.span(), token.depth)
                done_to = token.end
                yield token

    def _identifier(self, text: str, kind: str | None) -> str:
        if kind == "name":
            closer = "]" if text[0] == "[" else '"' if text[0] in "uU" else text[0]
            text = text[text.find(closer, 0, 3) + 1 if text[0] in "uU" else 1 : -1]
            text = text.replace(closer * 2, closer)
        folded = ascii_lower(text) if kind == "word" or self.folds_quoted_names else text
        return folded[: self.longest_name]


@remembered
def _all_tokens(sql: str, dialect: Dialect) -> tuple[Token, ...]:
    return tuple(dialect.scan(sql))


def ascii_lower(name: str) -> str:
    """Both engines fold only A to Z, so `Ä` and `ä` are different names."""
    return name.translate(_LOWER)


def _pattern(blank: str, number: str, literal: str, name: str, parameter: str) -> re.Pattern[str]:
    # A list of a million keys is one token. A quote that is never closed runs to the end.
    item = f"(?:{_STRING}|{number})"
    return re.compile(
        rf"(?P<blank>{blank})|(?P<nested_comment>/\*)"
        rf"|(?P<literal>{literal}|{item}(?:{_SPACE}*+,{_SPACE}*+{item})*+|{_STRING}?)"
        rf"|(?P<name>{name})|(?P<word>{_WORD})|(?P<parameter>{parameter})"
        r"|(?P<symbol><>|!=|[<>=]=|::|.)",
        re.DOTALL,
    )


SQLITE = Dialect(
    "sqlite",
    _pattern(
        blank=r"[\s\ufeff]++|--[^\n]*+|/\*.*?(?:\*/|\Z)",
        number=r"\.?[0-9][\w.]*+",
        literal=f"[xX]{_STRING}",
        name=rf"{_NAME}?|`(?:[^`]++|``)*+`?|\[[^\]]*+\]?",
        parameter=r"\?[0-9]*|[:@$]\w+",
    ),
    longest_name=None,
    folds_quoted_names=True,
)
POSTGRES = Dialect(
    "postgres",
    _pattern(
        blank=rf"{_SPACE}++|--[^\n\r]*+|\A\ufeff",
        number=rf"{_NEWER_NUMBER}|(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]++)?",
        literal=f"[eE]{_ESCAPED}(?:{_LINE_BREAK}{_ESCAPED})*+|{_DOLLAR_QUOTED}",
        name=f"(?:[uU]&)?{_NAME}?",
        parameter=r"\$[0-9]++",
    ),
    longest_name=63,
    folds_quoted_names=False,
    placeholder=re.compile(r"%(?:\(\w+\))?s\b|\?|:\w+"),
)


def without_percent_signs(sql: str) -> str:
    """PostgreSQL's SQL with the same strings, safe to add to a statement that uses `%s`."""

    def escaped(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"' or "%" not in text:
            return text
        text = text if text[0] == "E" else "E" + text.replace("\\", "\\\\")
        return text.replace("%", "\\045")

    return re.sub(f"{_NAME}|E?{_STRING}", escaped, sql)


def _end_of_nested_comment(sql: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(sql)
