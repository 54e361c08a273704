"""JSON that every store can keep and every reader can read back."""

import math
import re
from collections.abc import Iterable

from pydantic import ValidationError

from .errors import InvalidRequest, TooLarge

MAX_NESTING = 64
MAX_FAULTS_READ = 1_000
"""Pydantic lists all of its errors or none, and a million of them take a gigabyte."""
MAX_SAFE_INTEGER = 2**53 - 1
"""Past this, a reader that takes numbers as doubles, as JavaScript does, may round one."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING_OR_LONG_INTEGER = re.compile(
    r'"(?:[^"\\]++|\\.)*+"|(?<![0-9.eE+-])(-?[0-9]{16,}+)(?![.eE])'
)


def quote_large_integers(json: str) -> str:
    """The same JSON text, with a string in the place of each integer that could be rounded."""

    def quoted(found: re.Match[str]) -> str:
        is_large = found[1] and abs(float(found[1])) > MAX_SAFE_INTEGER
        return f'"{found[1]}"' if is_large else found[0]

    return _STRING_OR_LONG_INTEGER.sub(quoted, json)


def require_plain(value: object, where: str) -> None:
    """Refuse NUL (PostgreSQL text has none), lone surrogates and NaN (JSON has neither)."""
    _require_plain(value, where[:80], ())


def _require_plain(value: object, where: str, path: tuple[object, ...]) -> None:
    if len(path) > MAX_NESTING:
        raise TooLarge(f"{where} is nested more than {MAX_NESTING} levels deep. Flatten it.")
    if isinstance(value, dict):
        for name, member in value.items():
            if fault := _fault_in(name):
                raise InvalidRequest(f"A name in {_path_text(where, path)} {fault}")
            _require_plain(member, where, (*path, name))
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value):
            if type(member) is not int:
                _require_plain(member, where, (*path, index))
    elif fault := _fault_in(value):
        raise InvalidRequest(f"{_path_text(where, path)} {fault}")


def _fault_in(value: object) -> str | None:
    if isinstance(value, str):
        if "\0" in value:
            return "contains a NUL character. Remove it."
        if not value.isascii() and _SURROGATE.search(value):
            return "contains a lone surrogate. Send valid Unicode."
    elif isinstance(value, float) and not math.isfinite(value):
        return f"is {value}, which JSON cannot hold."
    return None


def _path_text(where: str, path: Iterable[object]) -> str:
    return where + "".join(f"[{it}]" if type(it) is int else f".{it!s:.80}" for it in path)


def explain(error: ValidationError, prefix: Iterable[str] = ()) -> str:
    """Name each wrong field and its fault, without repeating the value, which may be a secret."""
    if error.error_count() > MAX_FAULTS_READ:
        return f"Over {MAX_FAULTS_READ:,} names or values are wrong. Send a few, to see why"
    faults = [
        ".".join(f"{part!s:.80}" for part in (*prefix, *fault["loc"])) + ": " + fault["msg"]
        for fault in error.errors()[:5]
    ]
    return "; ".join(fault.removeprefix(": ").replace("Value error, ", "") for fault in faults)
