"""Rewrites `%s`, `?`, `%(name)s` and `:name` as PostgreSQL's own `$1`.

Each of those characters is also an operator, so a statement with no parameters is left alone, and
one that has some uses only one style.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .....domain.errors import InvalidOperation
from ...sql.dialect import POSTGRES, Token
from ...sql.operations import Statement

_POSITIONAL = re.compile(r"%s(?!\w)")
_PERCENT_NAME = re.compile(r"%\((\w+)\)s")
_COLON_NAME = re.compile(r"(?<![\w\])\"'])[:$]([^\W\d]\w*)")
_BEFORE_A_VALUE = {
    "all", "and", "any", "between", "both", "by", "case", "distinct", "else", "escape", "first",
    "for", "from", "having", "ilike", "in", "leading", "like", "limit", "next", "not", "offset",
    "on", "or", "placing", "returning", "select", "then", "to", "trailing", "when", "where", "zone",
}  # fmt: skip


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def numbered(statement: Statement, tokens: Sequence[Token]) -> tuple[str, list[Any]]:
    """The text from the first token to the last, and a value for each number in it."""
    sql, given = statement.text, statement.parameters
    if isinstance(given, dict) and given:
        edits, values = _by_name(sql, tokens, given)
    else:
        values = list(given or ())
        edits = _by_position(sql, tokens, len(values))
    if edits and sql[edits[0].start] == "%":
        edits += _doubled_percents(sql, tokens)
    text = _edited(sql[: tokens[-1].end], [_Edit(0, tokens[0].start, ""), *edits])
    if any(isinstance(value, list) for value in values):
        text = _edited(text, _lists_after_in(list(POSTGRES.tokens(text)), values))
    return text, values


def _edited(sql: str, edits: Iterable[_Edit]) -> str:
    pieces, at = [], 0
    for start, end, text in sorted(edits):
        pieces += [sql[at:start], text]
        at = end
    return "".join(pieces) + sql[at:]


def _lists_after_in(tokens: Sequence[Token], values: Sequence[Any]) -> Iterator[_Edit]:
    """Some drivers expand a list in `IN %s` or `IN (:ids)`. PostgreSQL takes it as an array."""
    lists = {f"${n}" for n, value in enumerate(values, 1) if isinstance(value, list)}
    for at in (at for at, token in enumerate(tokens[:-1]) if token.keyword == "in"):
        bracketed = [token.keyword for token in tokens[at + 1 : at + 4]] == ["(", "", ")"]
        listed, last = tokens[at + 1 + bracketed], tokens[at + 1 + 2 * bracketed]
        if listed.kind == "parameter" and listed.value in lists:
            negated = tokens[at - 1].keyword == "not"
            test = " <> ALL" if negated else " = ANY"
            yield _Edit(tokens[at - negated].start, last.end, f"{test} ({listed.value})")


def _found(pattern: re.Pattern[str], sql: str, tokens: Sequence[Token]) -> list[re.Match[str]]:
    matches = (pattern.match(sql, token.start) for token in tokens if token.kind == "symbol")
    return [match for match in matches if match]


def _by_name(
    sql: str, tokens: Sequence[Token], given: Mapping[str, Any]
) -> tuple[list[_Edit], list[Any]]:
    named = {name.lstrip(":@$"): value for name, value in given.items()}
    if set(named) == {str(n + 1) for n in range(len(named))}:
        return _by_position(sql, tokens, len(named)), [named[n] for n in sorted(named, key=int)]
    numbers: dict[str, int] = {}
    edits = []
    for match in _found(_PERCENT_NAME, sql, tokens) or _found(_COLON_NAME, sql, tokens):
        if match[1] in named:
            number = numbers.setdefault(match[1], len(numbers) + 1)
            edits.append(_Edit(*match.span(), f" ${number} "))
        elif not re.match(r"\w+\s*\]", sql[match.start(1) :]):  # The end of a slice, as in a[:n].
            raise InvalidOperation(f"The statement needs the parameter '{match[1]}'.")
    if not edits:
        raise InvalidOperation(
            "The parameters have names, and the statement uses none of them. Write :name or "
            "%(name)s, or give a list."
        )
    return edits, [named[name] for name in numbers]


def _by_position(sql: str, tokens: Sequence[Token], count: int) -> list[_Edit]:
    wanted = max((int(t.value[1:9]) for t in tokens if t.kind == "parameter"), default=0)
    spans: list[tuple[int, int]] = []
    if count and not wanted:
        percents = [match.span() for match in _found(_POSITIONAL, sql, tokens)]
        spans = percents if len(percents) == count else _question_marks(tokens) or percents
        wanted = len(spans)
    if wanted != count:
        raise InvalidOperation(
            f"The parameters do not fit the statement: it takes {wanted}, and {count} were given."
        )
    return [_Edit(start, end, f" ${n} ") for n, (start, end) in enumerate(spans, 1)]


def _question_marks(tokens: Sequence[Token]) -> list[tuple[int, int]]:
    """Those that stand where a value does. One that follows a value is jsonb's operator."""
    spans, after_value = [], False
    for token in tokens:
        if token.keyword == "?":
            if not after_value:
                spans.append((token.start, token.end))
            after_value = not after_value
        elif token.kind == "symbol":
            # The ? in jsonpath's @? is part of that operator.
            after_value = token.value in (")", "]", "@")
        else:
            after_value = token.keyword not in _BEFORE_A_VALUE
    return spans


def _doubled_percents(sql: str, tokens: Sequence[Token]) -> list[_Edit]:
    """Drivers of this style want each % doubled. In strings, that holds only if all of them are."""
    edits = [_Edit(*match.span(), "%") for match in _found(re.compile("%%(?![s(])"), sql, tokens)]
    strings = [token for token in tokens if token.kind == "literal" and "%" in token.value]
    if not any("%" in token.value.replace("%%", "") for token in strings):
        edits += [
            _Edit(token.start, token.end, token.value.replace("%%", "%")) for token in strings
        ]
    return edits
