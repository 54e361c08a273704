"""Keeps a report's conflicts in the journal, so that all of them can be paged as they were."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ...domain.aggregate import Ref
from ...domain.errors import InvalidRequest
from ..common.paging import BAD_CURSOR
from ..messages.answers import ConflictAnswer, Page
from ..ports.store import Journal

T = TypeVar("T")

PAGE = 1_000


def in_pages(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while page := list(islice(rest, PAGE)):
        yield page


class Listing(BaseModel):
    """Each page is kept with its own run's contents, and goes when they do."""

    pages: list[tuple[str, Ref, int]]
    """A run's ID, a journal entry, and how many conflicts that has."""


@dataclass(frozen=True)
class ConflictPages:
    journal: Journal

    def keep(self, conflicts: Iterable[tuple[str, ConflictAnswer]]) -> Listing:
        """Each comes with its run's ID."""
        return Listing(
            pages=[
                (run_id, self.journal.keep_note(run_id, page), len(page))
                for run_id, of_run in groupby(conflicts, lambda it: it[0])
                for page in in_pages(answer for _, answer in of_run)
            ]
        )

    def cursor(self, listing: Listing, run_ids: Sequence[str]) -> str | None:
        """For the conflicts of these runs."""
        if not (pages := [it for it in listing.pages if it[0] in run_ids]):
            return None
        return f"{self.journal.keep_note(pages[0][0], Listing(pages=pages))}-0"

    def page(self, cursor: str, limit: int) -> Page[ConflictAnswer]:
        if not (parts := re.fullmatch(r"([0-9a-f]{64})-([0-9]{1,12})", cursor)):
            raise InvalidRequest(BAD_CURSOR)
        try:
            listing = Listing.model_validate(self.journal.read(parts[1]))
        except (ValidationError, ValueError):
            raise InvalidRequest(BAD_CURSOR) from None
        start, first, found = int(parts[2]), 0, list[ConflictAnswer]()
        for _, ref, size in listing.pages:
            if first < start + limit and start < first + size:
                wanted = self.journal.read(ref)[max(0, start - first) : start + limit - first]
                found += map(ConflictAnswer.model_validate, wanted)
            first += size
        has_more = start + limit < first
        return Page(items=found, next_cursor=f"{parts[1]}-{start + limit}" if has_more else None)
