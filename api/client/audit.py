"""The routes under /v1/audit."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import httpx2
from pydantic_core import to_jsonable_python

from ...application.audit import answers
from ...application.audit.requests import ExportFormat
from ...application.messages.answers import ActionAnswer, EventAnswer
from ...domain.errors import StoreUnavailable
from .connection import Connection, segment, without_none
from .parsing import parse

RECONNECT_SECONDS = 1.0


class AuditCalls(Connection):
    def events(self, *, run_id: str | None = None, **filters: Any) -> Iterator[EventAnswer]:
        return self.pages(EventAnswer, "/v1/audit/events", run_id=run_id, **filters)

    def events_in_words(self, **filters: Any) -> Iterator[answers.TimelineAnswer]:
        return self.pages(answers.TimelineAnswer, "/v1/audit/events-in-words", **filters)

    def follow_events(self, *, after: int | None = None, **filters: Any) -> Iterator[EventAnswer]:
        """Events as they happen. After a server restart it reconnects, with no gap or repeat."""
        connected = False
        while True:
            try:
                with self._streamed("/v1/audit/stream", after=after, **filters) as response:
                    for line in _lines(response):
                        if line.startswith(b"data: "):
                            event = parse(EventAnswer, json.loads(line[6:]))
                            after = event.position
                            yield event
                        elif line.startswith(b"id: ") and not connected:
                            after, connected = int(line[4:]), True
            except StoreUnavailable:
                if not connected:
                    raise
            time.sleep(RECONNECT_SECONDS)

    def blame(
        self, resource: str, collection: str, key: str | int, **how: Any
    ) -> Iterator[answers.BlameAnswer]:
        item = {"resource": resource, "collection": collection, "key": key}
        return self.pages(answers.BlameAnswer, "/v1/audit/blame", **item, **how)

    def timeline(self, run_id: str, *, limit: int = 500) -> Iterator[answers.TimelineAnswer]:
        return self.pages(answers.TimelineAnswer, "/v1/audit/timeline", run_id=run_id, limit=limit)

    def action_at(self, id: str, at: datetime) -> ActionAnswer:
        return parse(ActionAnswer, self.get(f"/v1/audit/actions/{segment(id)}", at=at))

    def run_at(self, run_id: str, at: datetime) -> answers.PastRunAnswer:
        past = self.get(f"/v1/audit/runs/{segment(run_id)}", at=at)
        return parse(answers.PastRunAnswer, past)

    def totals(self, **filters: Any) -> Iterator[answers.TotalsAnswer]:
        return self.pages(answers.TotalsAnswer, "/v1/audit/totals", **filters)

    def export(
        self, format: ExportFormat = "jsonl", *, contents: bool = False, **filters: Any
    ) -> Iterator[bytes]:
        with self._streamed("/v1/audit/export", format=format, contents=contents, **filters) as it:
            yield from it.iter_bytes()

    def rebuild(self) -> answers.RebuildAnswer:
        return parse(answers.RebuildAnswer, self.post("/v1/audit/rebuild", {}))

    def forget_item(
        self, resource: str, collection: str, key: str, *, dry_run: bool = False
    ) -> answers.ItemErasureAnswer:
        """Erase one row's, file's or message's contents from every run, for good."""
        item = {"resource": resource, "collection": collection, "key": key, "dry_run": dry_run}
        return parse(answers.ItemErasureAnswer, self.post("/v1/audit/forget-item", item))

    def public_key(self) -> str:
        return parse(answers.KeyAnswer, self.get("/v1/audit/key")).key

    def checkpoint(self) -> answers.CheckpointAnswer:
        """Sign the log as it is now."""
        return parse(answers.CheckpointAnswer, self.post("/v1/audit/checkpoint", {}))

    def latest_checkpoint(self) -> answers.CheckpointAnswer:
        return parse(answers.CheckpointAnswer, self.get("/v1/audit/checkpoint"))

    def inclusion_proof(self, position: int, size: int | None = None) -> answers.ProofAnswer:
        proof = self.get("/v1/audit/inclusion", position=position, size=size)
        return parse(answers.ProofAnswer, proof)

    def consistency_proof(self, earlier: int, size: int | None = None) -> answers.ProofAnswer:
        proof = self.get("/v1/audit/consistency", earlier=earlier, size=size)
        return parse(answers.ProofAnswer, proof)

    def verify(
        self, *, checkpoints: Sequence[str] = (), key: str | None = None
    ) -> answers.Verification:
        report = self.post("/v1/audit/verify", {"checkpoints": checkpoints, "key": key})
        return parse(answers.Verification, report)

    @contextmanager
    def _streamed(self, path: str, **query: Any) -> Iterator[httpx2.Response]:
        given = to_jsonable_python(without_none(query))
        try:
            with self._http.stream("GET", path, params=given) as response:
                if not response.is_success:
                    response.read()
                    self._read(response)  # Raises the server's error.
                yield response
        except httpx2.TransportError as error:
            raise self._no_answer(error) from error


def _lines(response: httpx2.Response) -> Iterator[bytes]:
    """Complete lines, split only at line feeds, since JSON can hold other line separators."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
