"""Journal entries. Each is named by the SHA-256 of its random salt followed by its body.

So an event that names an entry also seals it, and says nothing about it once it is erased. An
effect is a manifest entry that names an entry for each of its parts.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from ...application.ports.store import Contents
from ...domain.aggregate import Ref
from ...domain.effect import ChangeCount, Effect
from ...domain.errors import ContentsUnavailable, StoreUnavailable
from ..database.base import Database
from ..database.writes import Insert
from .archive import SALT_BYTES, Archive
from .packing import PackedEffect, Part
from .replacements import Replacements
from .vault import FileVault

SMALL_BYTES = 2**18
"""Contents up to this size wait in memory for the commit. Larger ones are streamed."""

_INSERT = Insert("journal (ref, run_id, salt, body)", 4)


def ref_of(salt: bytes, body: bytes) -> Ref:
    return hashlib.sha256(salt + body).hexdigest()


def is_intact(ref: Ref, salt: object, body: object) -> bool:
    """Without a fixed length for the salt, a body's first bytes could be moved into it."""
    if not (isinstance(salt, bytes) and isinstance(body, bytes)):
        return False
    return len(salt) == SALT_BYTES and ref_of(salt, body) == ref


def parsed(body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError:  # pydantic rejects lone surrogates and deep nesting.
        return json.loads(body)


def manifest_of(effect: PackedEffect, refs: Sequence[Ref]) -> dict[str, Any]:
    """`refs` are those of its parts."""
    manifest: dict[str, Any] = {
        "counts": [vars(count) for count in effect.counts],
        "parts": [
            [it.collection, it.size, ref] for it, ref in zip(effect.parts, refs, strict=True)
        ],
        "attachments": effect.attachments,
    }
    if effect.erased:
        manifest["erased"] = effect.erased
        manifest["gaps"] = {str(at): it.gaps for at, it in enumerate(effect.parts) if it.gaps}
    return manifest


@dataclass
class PendingContents:
    run_id: str | None
    entries: list[tuple[Ref, bytes, Callable[[], bytes]]] = field(default_factory=list)
    size: int = 0
    effects: dict[Ref, PackedEffect] = field(default_factory=dict)

    def note(self, value: Any) -> Ref:
        try:
            body = to_json(value)
        except ValueError:  # Half a surrogate pair has no UTF-8, and must be escaped.
            body = json.dumps(value, separators=(",", ":"), default=_fields_of).encode()
        return self.add(lambda: body)

    def effect(self, effect: Effect) -> Ref:
        packed = _packed(effect)
        manifest = manifest_of(packed, [self.add(part.load) for part in packed.parts])
        self.effects[ref := self.note(manifest)] = packed
        return ref

    def add(self, load: Callable[[], bytes]) -> Ref:
        salt, body = os.urandom(SALT_BYTES), load()
        self.entries.append((ref := ref_of(salt, body), salt, load))
        self.size += len(body)
        return ref


class SqlJournal:
    def __init__(self, db: Database, archive: Archive, vault: FileVault) -> None:
        self._db, self.archive, self.vault = db, archive, vault
        self.replacements = Replacements(db)

    def contents(self, run_id: str | None) -> PendingContents:
        return PendingContents(run_id)

    def write(self, contents: PendingContents) -> None:
        rows = ((ref, contents.run_id, salt, load()) for ref, salt, load in contents.entries)
        if contents.size <= SMALL_BYTES and self._db.in_transaction():
            writes = self._db.writes()
            for row in rows:
                writes.insert(_INSERT, row[0], row)
        else:
            self._db.execute_many(_INSERT.of(1), rows)

    def read(self, ref: Ref) -> Any:
        return parsed(self.body(ref))

    def read_effect(self, ref: Ref) -> PackedEffect:
        manifest = self.read(ref)
        gaps = manifest.get("gaps", {})
        return PackedEffect(
            (ChangeCount(**count) for count in manifest["counts"]),
            [
                Part(name, size, partial(self.body, part), gaps.get(str(at), ()))
                for at, (name, size, part) in enumerate(manifest["parts"])
            ],
            manifest["attachments"],
            manifest.get("erased"),
        )

    def keep_note(self, run_id: str, value: Any) -> Ref:
        contents = self.contents(run_id)
        ref = contents.note(value)
        self.write(contents)
        return ref

    def keep(
        self, run_id: str, effect: Effect, unless_same_as: Ref, just_saved: Contents | None = None
    ) -> Ref:
        packed = _packed(effect)
        in_memory = just_saved.effects if isinstance(just_saved, PendingContents) else {}
        same = self._has_same_parts(unless_same_as, in_memory.get(unless_same_as), packed)
        if same and not packed.attachments:
            return unless_same_as
        contents = self.contents(run_id)
        ref = unless_same_as if same else contents.effect(packed)
        with self._db.transaction():
            self.write(contents)
            self._record_files(run_id, packed.attachments)
        return ref

    def row(self, ref: Ref) -> tuple[bytes, bytes] | None:
        """The salt and the body in the table, unverified."""
        rows = self._db.execute("SELECT salt, body FROM journal WHERE ref = ?", (ref,))
        return rows[0] if rows else None

    def archived(self, ref: Ref) -> bytes | None:
        """The entry's body, if the archive has an intact copy."""
        for (name,) in self._db.execute("SELECT name FROM journal_archive WHERE ref = ?", (ref,)):
            entry = self.archive.entry(name, ref)
            if entry and is_intact(ref, *entry):
                return entry[1]
        return None

    def _record_files(self, run_id: str, hashes: Sequence[str]) -> None:
        # Files are removed under this same lock, so one that is here now will stay.
        if not all(map(self.vault.has, hashes)):
            raise StoreUnavailable("File contents left the vault while being kept.", retry_after=1)
        self._db.execute_many(
            "INSERT INTO journal_files VALUES (?, ?, 'vault') "
            "ON CONFLICT (sha256, run_id) DO UPDATE SET tier = 'vault'",
            [(sha256, run_id) for sha256 in hashes],
        )

    def _has_same_parts(
        self, ref: Ref, in_memory: PackedEffect | None, effect: PackedEffect
    ) -> bool:
        try:
            other = in_memory or self.read_effect(ref)
            pairs = zip(other.parts, effect.parts, strict=True)
            is_alike = (len(other.parts), other.erased) == (len(effect.parts), effect.erased)
            return is_alike and all(kept.load() == new.load() for kept, new in pairs)
        except ContentsUnavailable:
            return False

    def body(self, ref: Ref) -> bytes:
        if (row := self.row(ref)) and is_intact(ref, *row):
            return row[1]
        if (body := self.archived(ref)) is not None:
            return body
        if row:
            raise ContentsUnavailable("Its contents in the journal do not match their hash.")
        if chain := self.replacements.of(ref):
            return self.body(chain[-1])
        raise ContentsUnavailable("Its contents are not in the journal, nor intact in the archive.")


def _fields_of(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json")


def _packed(effect: Effect) -> PackedEffect:
    if isinstance(effect, PackedEffect):
        return effect
    packed = PackedEffect.of(effect.batches())
    erased = {**packed.erased, **effect.erased}
    return PackedEffect(packed.counts, packed.parts, packed.attachments, erased)
