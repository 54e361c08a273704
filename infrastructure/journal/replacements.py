"""Which entry stands in for one that held an erased item, as the log's own events say."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ...domain.aggregate import Ref
from ...domain.audit.item_erasure import ONLY, ItemErasures
from ..database.base import Database

_NEWER = "SELECT version, state FROM events WHERE stream = ? AND version > ? ORDER BY version"


class Replacements:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: tuple[int, dict[Ref, Ref]] = 0, {}

    def of(self, ref: Ref) -> list[Ref]:
        """Its replacement, that one's, and so on. Only the last of them is still kept."""
        return _chain(self._current(), ref)[1:]

    def latest(self, refs: Iterable[Ref]) -> dict[Ref, Ref]:
        """For each, the entry that is kept for it now, which is usually itself."""
        replaced = self._current()
        return {ref: _chain(replaced, ref)[-1] for ref in refs}

    def _current(self) -> dict[Ref, Ref]:
        version, replaced = self._known
        if rows := self._db.execute(_NEWER, (ItemErasures.stream(ONLY), version)):
            replaced = dict(replaced)
            for _, state in rows:
                with suppress(ValueError, KeyError, TypeError):  # `audit verify` reports it.
                    replaced.update(json.loads(state)["replaced"])
            if not self._db.in_transaction():  # What a transaction sees may yet be rolled back.
                self._known = rows[-1][0], replaced
        return replaced


def _chain(replaced: Mapping[Ref, Ref], ref: Ref) -> list[Ref]:
    chain = [ref]
    while (newer := replaced.get(chain[-1])) and newer not in chain:
        chain.append(newer)
    return chain
