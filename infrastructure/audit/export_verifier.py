"""Checks an export by itself, with no ledger."""

import codecs
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...application.audit.answers import Verification
from ...application.audit.ports import Progress, unwatched
from ...application.audit.requests import Verify
from ...domain.aggregate import Ref
from ...domain.audit.item_erasure import ItemErased
from ...domain.audit.record import Record
from ...domain.errors import InvalidRequest
from ..journal.entries import is_intact
from . import export_lines
from .keys import PublicKey
from .verifier import Altered, Verifier

_UNREADABLE = (ValueError, KeyError, TypeError, RecursionError)


def verify_export(path: Path, request: Verify, on_progress: Progress = unwatched) -> Verification:
    lines = _lines(path, on_progress)
    key, note, has_contents = _header(path, next(lines, (0, ""))[1])
    verifier = Verifier(request, key, [("the export's checkpoint", note)])
    entries = _Entries()
    for number, text in lines:
        try:
            fields = json.loads(text, object_pairs_hook=_without_duplicates)
            if "entry" in fields and has_contents:
                entries.add(*export_lines.entry_in(fields))
                continue
            if "replaced" in fields and has_contents:
                entries.add_replacements(*export_lines.replacement_in(fields))
                continue
            record = export_lines.record_in(fields)
        except _UNREADABLE:
            detail = f"Line {number} is not an event as the ledger writes one."
            verifier.findings.add("event_unreadable", verifier.events + 1, detail)
            continue
        if logged := verifier.take(record, decode=has_contents and _may_have_contents(record)):
            verifier.check_contents(logged, entries)
        elif has_contents and record.run_id is not None:
            entries = _Entries()  # The event is at fault, and has been reported.
        entries.report_unreferenced(verifier)
    entries.report_unreferenced(verifier)
    return verifier.finish(all_signed=True)


def _may_have_contents(record: Record) -> bool:
    """A refused call's entry belongs to no run, and so does the erasure that replaces it."""
    return record.run_id is not None or record.topic == ItemErased.TOPIC


class _Entries:
    """The journal entries since the last event. The next event must refer to each."""

    def __init__(self) -> None:
        self._bodies: dict[Ref, bytes | None] = {}
        self._replacements: dict[Ref, list[Ref]] = {}

    def add(self, ref: Ref, salt: bytes, body: bytes) -> None:
        # Only a manifest is read again, and an effect's parts could fill the memory.
        kept = body if body.startswith(b"{") else b""
        intact = is_intact(ref, salt, body) and self._bodies.get(ref, b"") is not None
        self._bodies[ref] = kept if intact else None

    def add_replacements(self, ref: Ref, replacements: list[Ref]) -> None:
        self._replacements[ref] = replacements

    def replacements(self, ref: Ref) -> list[Ref]:
        return self._replacements.pop(ref, [])

    def body(self, ref: Ref) -> bytes | None:
        if ref not in self._bodies:
            return None
        if (body := self._bodies.pop(ref)) is None:
            raise Altered
        return body

    def report_unreferenced(self, verifier: Verifier) -> None:
        for ref in (*self._bodies, *self._replacements):
            at = verifier.events
            detail = f"Journal entry {ref[:12]}, beside event {at}, is not one that it names."
            verifier.findings.add("contents_altered", at, detail)
        self._bodies.clear()
        self._replacements.clear()


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key: another JSON reader could show the value that was not hashed."""
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("A name is repeated.")
    return fields


def _header(path: Path, text: str) -> tuple[PublicKey, str, bool]:
    try:
        header = json.loads(text)
        if header["format"] == export_lines.FORMAT:
            key, note = PublicKey.parse(str(header["key"])), str(header["checkpoint"])
            return key, note, bool(header["contents"])
    except _UNREADABLE:
        pass
    raise InvalidRequest(
        f"Line 1 of {path} is not an export's header, so it cannot be verified. Only a whole "
        "export in JSON Lines has one: `safety-ledger audit export FILE.jsonl`, with no filter."
    )


def _lines(path: Path, on_progress: Progress) -> Iterator[tuple[int, str]]:
    """Non-blank lines and their numbers. PowerShell saves a pipe as UTF-16."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", errors="replace")
            for number, line in enumerate(text, 1):
                if size and number % 1_000 == 0:
                    on_progress("Bytes", file.tell(), size)
                if line.strip():
                    yield number, line
    except OSError as error:
        raise InvalidRequest(f"{path} cannot be read: {error.strerror}.") from None
