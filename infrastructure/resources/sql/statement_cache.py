"""Caches what is parsed from a statement, which is read to preview it and again to run it."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

LONGEST_REMEMBERED = 2_000
"""In characters. What is worked out from a longer statement could fill the memory."""


def remembered(read: F) -> F:
    """For a pure function of a statement's text, whose callers leave its result as it is."""
    cached = lru_cache(maxsize=128)(read)

    @wraps(read)
    def reading(text: str, *more: object) -> Any:
        return (cached if len(text) <= LONGEST_REMEMBERED else read)(text, *more)

    return cast(F, reading)
