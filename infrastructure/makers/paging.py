"""Reads all of a result that the ledger gives out in bounded pages."""

import threading
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar

from ...application.makers.ports import ResourceView
from ...domain.errors import TooLarge

S = TypeVar("S")
T = TypeVar("T")

PAGE = 10_000


def rows_of(view: ResourceView, page_at: Callable[[int], dict[str, Any]]) -> Iterator[list[Any]]:
    taken = 0
    while True:
        page = view.query({**page_at(taken), "max_rows": PAGE})
        yield from page["rows"]
        taken += len(page["rows"])
        if not page["truncated"]:
            return
        if not page["rows"]:
            raise TooLarge("One item is larger than limits.query_bytes, so it cannot be read.")
        if taken >= view.most_items:
            raise too_many(view)


def too_many(view: ResourceView) -> TooLarge:
    return TooLarge(
        f"There are more than {view.most_items:,} items to read. Sweep a part, or raise "
        "makers.sweep_items in the settings."
    )


def computed_once(method: Callable[[S], T]) -> Callable[[S], T]:
    """Caches a method's result on its object. Other threads wait for the first call."""

    @wraps(method)
    def once(self: S) -> T:
        lock, kept = vars(self).setdefault(f"_once_{method.__name__}", (threading.Lock(), []))
        with lock:
            if not kept:
                kept.append(method(self))
        result: T = kept[0]
        return result

    return once
