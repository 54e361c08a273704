"""Reads all of a result that the ledger gives out in bounded pages."""

from collections.abc import Callable, Iterator
from typing import Any

from ...application.makers.ports import ResourceView
from ...domain.errors import TooLarge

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
