"""Finds the values that a statement gives for secret columns, and hides values in text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

HIDDEN = "(secret)"
_SHORTEST = 4
"""Hiding a shorter value wherever it occurs would garble a statement."""

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|::
    |[eE]'(?P<escaped>(?:[^'\\]|\\.|'')*)'
    |'(?P<text>(?:[^']|'')*)'
    |(?P<tag>\$(?:[^\W\d]\w*)?\$)(?P<dollar>.*?)(?P=tag)
    |(?P<number>\d+(?:\.\d+)?)
    |(?P<next>\?(?!\d)|%s)|[$?](?P<nth>\d{1,9})|[:@$](?P<key>\w+)|%\((?P<named>\w+)\)s
    |"(?P<quoted>(?:[^"]|"")*)"|(?P<word>\w+)|(?P<sign>[(),;])""",
    re.VERBOSE | re.DOTALL,
)
_ENDS = {",", ";", "where", "and", "or", "from", "returning", "on", "order", "limit", "union"}


class Hiding:
    """Hides values wherever JSON quotes them, in a time that their number does not affect."""

    def __init__(self, values: Iterable[object]) -> None:
        texts = {str(it) for it in values if isinstance(it, str | int | float)}
        texts = {it for it in texts if len(it) >= _SHORTEST}
        self._texts = texts | {it.replace("'", "''") for it in texts}
        self._starts = {it[:_SHORTEST] for it in self._texts}
        self._lengths = sorted(set(map(len, self._texts)), reverse=True)

    def __call__(self, it: Any) -> Any:
        if not self._texts:
            return it
        if isinstance(it, dict):
            return {name: self(member) for name, member in it.items()}
        if isinstance(it, list | tuple):
            return [self(member) for member in it]
        if isinstance(it, str):
            return "".join(self._pieces(it))
        return HIDDEN if isinstance(it, int | float) and str(it) in self._texts else it

    def _pieces(self, text: str) -> Iterator[str]:
        done = 0
        for at in range(len(text)):
            if at >= done and text[at : at + _SHORTEST] in self._starts:
                size = next((n for n in self._lengths if text[at : at + n] in self._texts), 0)
                if size:
                    yield text[done:at] + HIDDEN
                    done = at + size
        yield text[done:]


class _Token(NamedTuple):
    word: str
    """A name, a keyword or a sign. Empty for a literal or a placeholder."""
    value: Any = None


def values_given(params: Any, is_secret: Callable[[str], bool]) -> Iterator[object]:
    """What an operation sets such a column to or compares it with, even inside a function.

    No effect has these if the statement fails, matches no row, or hashes a password itself.
    """
    if isinstance(params, str):
        params = {"statement": params}
    if not isinstance(params, Mapping):
        return
    if isinstance(text := params.get("statement"), str):
        tokens = list(_tokens(text, params.get("parameters")))
        for value in (*_after_a_name(tokens, is_secret), *_inserted(tokens, is_secret)):
            yield from value if isinstance(value, list) else [value]
    if isinstance(cells := params.get("set"), Mapping):
        yield from (value for name, value in cells.items() if is_secret(name))
    if isinstance(statements := params.get("statements"), list | tuple):
        for statement in statements:
            yield from values_given(statement, is_secret)


def _tokens(text: str, parameters: Any) -> Iterator[_Token]:
    listed = dict(enumerate(parameters, 1)) if isinstance(parameters, list | tuple) else {}
    named, places = parameters if isinstance(parameters, Mapping) else {}, count(1)
    for found in _TOKEN.finditer(text):
        if (kind := found.lastgroup) is None:
            continue
        it = found[kind]
        if kind in ("word", "quoted", "sign"):
            yield _Token(it.lower())
        elif kind in ("next", "nth"):
            yield _Token("", listed.get(next(places) if kind == "next" else int(it)))
        elif kind in ("key", "named"):
            yield _Token("", named.get(it))
        else:
            yield _Token("", it if kind == "dollar" else it.replace("''", "'"))


def _after_a_name(tokens: list[_Token], is_secret: Callable[[str], bool]) -> Iterator[Any]:
    depth, began = 0, None
    for word, value in tokens:
        depth += (word == "(") - (word == ")")
        if began is not None and (depth < began or (depth == began and word in _ENDS)):
            began = None
        if began is None and word and is_secret(word):
            began = depth
        elif began is not None and not word:
            yield value


def _inserted(tokens: list[_Token], is_secret: Callable[[str], bool]) -> Iterator[Any]:
    """In `(name, password) VALUES (...), (...)` and in `SET (name, password) = (...)`."""
    depth, place, places, is_in_rows = 0, 0, set[int](), False
    for word, value in tokens:
        if word in ("(", ")"):
            depth += 1 if word == "(" else -1
            place = 0 if (word, depth) == ("(", 1) else place
            is_in_rows |= depth == 0 and bool(places)
        elif depth == 0 and word not in (",", "values"):
            places, is_in_rows = set(), False
        elif depth == 1 and word == ",":
            place += 1
        elif is_in_rows and place in places and not word:
            yield value
        elif depth == 1 and not is_in_rows and word and is_secret(word):
            places.add(place)
