"""Lists are paged by position in the log, and a cursor is the last position that was given."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ...domain.errors import InvalidRequest
from ..messages.answers import Page
from ..messages.requests import Order
from ..ports.store import Window

T = TypeVar("T")
R = TypeVar("R")

BAD_CURSOR = "The cursor is not one that this list gave. Start again without it."


def window(cursor: str | None, limit: int, order: Order) -> Window:
    """Asks for one extra row, to learn whether another page follows."""
    return Window(position_in(cursor), limit + 1, newest_first=order == "newest")


def page(
    rows: Sequence[R], limit: int, position: Callable[[R], int], answer: Callable[[R], T]
) -> Page[T]:
    cursor = str(position(rows[limit - 1])) if len(rows) > limit else None
    return Page(items=[answer(row) for row in rows[:limit]], next_cursor=cursor)


def page_of_ids(rows: Sequence[tuple[int, str]], limit: int, answer: Callable[[str], T]) -> Page[T]:
    return page(rows, limit, lambda row: row[0], lambda row: answer(row[1]))


def position_in(cursor: str | None) -> int | None:
    if not cursor:
        return None
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 18):
        raise InvalidRequest(BAD_CURSOR)
    return int(cursor)
