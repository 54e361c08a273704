"""Where two JSON documents differ, by path. Only the spacing between their parts is ignored."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from .text_places import Line, Place, Span, changed_blocks, text_places, told_apart

_SHORT = 60
_ABSENT = object()


def json_places(old: str, new: str) -> list[Place]:
    """Empty unless both are objects or arrays, and differ as such."""
    if not all(it.lstrip()[:1] in ("{", "[") for it in (old, new)):
        return []
    try:
        return list(_places("$", _parsed(old), _parsed(new)))
    except (ValueError, RecursionError):
        return []


def _parsed(text: str) -> Any:
    """An object is a tuple of pairs, and a number its own bytes, so that 1 is not 1.0 or true."""
    number = str.encode
    return json.loads(
        text, object_pairs_hook=tuple, parse_int=number, parse_float=number, parse_constant=number
    )


def _places(path: str, old: Any, new: Any) -> Iterator[Place]:
    if old == new:
        return
    if isinstance(old, tuple) and isinstance(new, tuple):
        yield from _in_objects(path, old, new)
    elif isinstance(old, list) and isinstance(new, list):
        for a, b in changed_blocks(list(map(repr, old)), list(map(repr, new))):
            for i, j in zip(a, b, strict=False):
                yield from _places(f"{path}[{j}]", old[i], new[j])
            yield from (_replaced(f"{path}[{i}]", _written(old[i]), "") for i in a[len(b) :])
            yield from (_replaced(f"{path}[{j}]", "", _written(new[j])) for j in b[len(a) :])
    elif isinstance(old, str) and isinstance(new, str) and len(old + new) > 2 * _SHORT:
        yield from (it._replace(title=path) for it in text_places(old, new))
    else:
        yield _replaced(path, _written(old), _written(new))


def _in_objects(path: str, old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[Place]:
    before, after = dict(old), dict(new)
    if len(before) + len(after) < len(old) + len(new):
        raise ValueError("A name is repeated, so a path would hide one of its values.")
    for name in before | after:
        a, b = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if a != b:
            step = f".{name}" if name.isascii() and name.isidentifier() else f"[{json.dumps(name)}]"
            yield from _places(path + step, a, b)
    was, now = [it for it in before if it in after], [it for it in after if it in before]
    if was != now:
        yield _replaced(f"The order in {path}", ", ".join(was), ", ".join(now))


def _replaced(title: str, old: str, new: str) -> Place:
    return Place(title, partial(_line, old, new))


def _line(old: str, new: str) -> list[Line]:
    old, new = told_apart(old, new)
    spans = Span("removed", old), Span("same", " → " if old and new else ""), Span("added", new)
    return [Line([it for it in spans if it.text])]


def _written(value: Any) -> str:
    match value:
        case bytes():
            return value.decode()
        case tuple():
            return "{" + ", ".join(f"{_written(name)}: {_written(it)}" for name, it in value) + "}"
        case list():
            return "[" + ", ".join(map(_written, value)) + "]"
    return "" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
