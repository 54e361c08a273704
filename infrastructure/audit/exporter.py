"""Writes the log out, a batch at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain

from ...application.actions.queries import event_answer
from ...application.audit.narration import refs_of_words, words
from ...application.audit.ports import LogSigner, Shown
from ...application.audit.requests import ExportFormat
from ...application.ports.store import EventFilter, LoggedEvent, Window
from ...domain.audit.checkpoint import Checkpoint, Note
from ...domain.audit.record import Record
from ...domain.errors import InvalidState, StoreUnavailable
from ..eventstore.log import decoded
from ..eventstore.recorder import as_bytes
from ..journal.entries import is_intact
from ..store.store import SqlStore
from . import export_lines, spreadsheet
from .stored_contents import StoredContents

AT_ONCE = 1_000
WORDS_AT_ONCE = 200
"""A reason is read together with its proposal, which can be large."""


class SqlExporter:
    def __init__(self, store: SqlStore, signer: LogSigner) -> None:
        self._store, self._signer = store, signer

    def export(
        self,
        where: EventFilter,
        format: ExportFormat,
        now: datetime,
        shown: Shown,
        *,
        contents: bool,
    ) -> Iterator[bytes]:
        size, head = self._store.log.size(), list[bytes]()
        if format == "csv":
            rows = chain.from_iterable(
                self._as_csv(it, shown) for it in self._batches(where, size, shown)
            )
            return chain([spreadsheet.header()], rows)
        if where == EventFilter() and shown.is_visible is None:
            try:
                note = self._signer.sign(now)
                size = Checkpoint.parse(Note.parse(note).text).size
            except InvalidState:
                # A log that cannot be signed is the one that an auditor most needs to see.
                note = (self._signer.latest() or (0, "", now))[1]
            header = {"format": export_lines.FORMAT, "key": self._signer.public_key()}
            head = [export_lines.line({**header, "checkpoint": note, "contents": contents})]
        lines = self._with_contents if contents else _without_contents
        return chain(head, chain.from_iterable(map(lines, self._batches(where, size, shown))))

    def _as_csv(self, batch: list[Record], shown: Shown) -> Iterator[bytes]:
        for at in range(0, len(batch), WORDS_AT_ONCE):
            events = list(map(decoded, batch[at : at + WORDS_AT_ONCE]))
            journal = self._store.read_ahead(refs_of_words(it.event for it in events))
            yield spreadsheet.rows(
                (event_answer(it), shown.words(it, words(journal, it.event))) for it in events
            )

    def _batches(self, where: EventFilter, size: int, shown: Shown) -> Iterator[list[Record]]:
        for batch in self._store.log.batches() if where == EventFilter() else self._found(where):
            is_visible, records = shown.is_visible, (it for it in batch if it.position <= size)
            yield [it for it in records if is_visible is None or is_visible(decoded(it))]
            if batch[-1].position >= size:
                return

    def _found(self, where: EventFilter) -> Iterator[list[Record]]:
        search, after = self._store.views.search, None
        while batch := self._store.log.at(search.positions(where, Window(after, AT_ONCE))):
            yield batch
            after = batch[-1].position

    def _with_contents(self, batch: list[Record]) -> Iterator[bytes]:
        """Entries precede their event. Only runs' are exported: a resource's has a password."""
        events: dict[int, LoggedEvent] = {}
        for record in batch:
            with suppress(StoreUnavailable):  # A damaged event is still exported.
                if record.run_id is not None:
                    events[record.position] = decoded(record)
        stored = StoredContents(self._store, events.values())
        gathered = bytearray()
        for record in batch:
            logged = events.get(record.position)
            for line in _entries(logged, stored) if logged else ():
                gathered += line
                if len(gathered) > 2**20:
                    yield bytes(gathered)
                    gathered.clear()
            gathered += export_lines.event_line(record)
        yield bytes(gathered)


def _without_contents(batch: list[Record]) -> Iterator[bytes]:
    yield b"".join(map(export_lines.event_line, batch))


def _entries(logged: LoggedEvent, stored: StoredContents) -> Iterator[bytes]:
    refs, effects = logged.event.refs(), logged.event.effect_refs()
    for named in refs:
        ref, entry, is_effect = named, stored.raw(named), named in effects
        if entry is None and (newer := stored.replacements(ref)):
            yield export_lines.replacement_line(ref, newer)
            ref, entry = newer[-1], stored.raw(newer[-1])
        if entry:
            salt, body = map(as_bytes, entry)
            yield export_lines.entry_line(ref, salt, body)
            if is_effect and is_intact(ref, salt, body):
                refs += [part for _, _, part in json.loads(body)["parts"]]
