"""Keeps captured rows out of memory, and finds any of them again by its number."""

import marshal
from array import array
from collections.abc import Callable

from ....journal.spool import Spool

_PAGE_ROWS, _PAGE_BYTES = 32, 2**18


class RowSpool:
    """Neighbours share a page, since they are mostly read in order."""

    def __init__(self) -> None:
        self._spool, self._page_of = Spool(), array("l")
        self._pages: list[tuple[int, Callable[[], bytes]]] = []
        self._tail: list[tuple[int, str, str]] = []
        self._weight = 0
        self._open: dict[int, list[tuple[int, str, str]]] = {}

    def add(self, relation: int, old: str, new: str) -> None:
        self._page_of.append(len(self._pages))
        self._tail.append((relation, old, new))
        self._weight += len(old) + len(new)
        if len(self._tail) == _PAGE_ROWS or self._weight > _PAGE_BYTES:
            first = len(self._page_of) - len(self._tail)
            self._pages.append((first, self._spool.add(marshal.dumps(self._tail))))
            self._tail, self._weight = [], 0

    def __getitem__(self, number: int) -> tuple[int, str, str]:
        page = self._page_of[number]
        if page == len(self._pages):
            return self._tail[number - len(self._page_of)]
        first, load = self._pages[page]
        if page not in self._open:
            if len(self._open) == 8:
                self._open.clear()
            self._open[page] = marshal.loads(load())
        return self._open[page][number - first]
