"""What each kind of resource's images say of their item."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...domain.effect import Batch, Change, Image
from ..resources.folder import items as files
from ..resources.mailbox import messages
from ..resources.sql.keys import key_text

_TELLING = {
    files.Item._fields: ("path", "sha256", "target", "text"),
    messages.COLUMNS: ("from", "subject", "message_id", "fingerprint"),
}
"""The other columns of a file or a message, such as its mode, tell nothing about it."""


def is_of_files(batch: Batch) -> bool:
    return batch.scope_column == "path" and batch.collection == files.COLLECTION


def is_of_messages(batch: Batch) -> bool:
    return batch.scope_column == "folder" and batch.collection == messages.COLLECTION


def keys_of(batch: Batch, change: Change) -> tuple[str | None, str | None]:
    """Before and after. They differ for a move, and for a row whose key was changed."""
    key, before, after = change
    columns = ("path",) if is_of_files(batch) else batch.layout.get("key")
    if before is None or after is None or not columns:
        return None if before is None else key, None if after is None else key
    places = [batch.columns.index(it) for it in columns if it in batch.columns]
    old, new = [before[at] for at in places], [after[at] for at in places]
    return (key, key) if old == new else (key_text(old), key_text(new))


def places_of(change: Change) -> set[str]:
    """Of a message. It has a new one after each move, and after each undo of a move."""
    return {change[0], *(str(messages.message_of(it).place) for it in change[1:] if it)}


def fingerprints_of(change: Change) -> set[str]:
    return {messages.message_of(it).fingerprint for it in change[1:] if it}


def contents_of(batch: Batch, image: Image | None) -> str | None:
    """The hash of a file's contents, unless it is empty."""
    item = files.Item(*image) if image and is_of_files(batch) else None  # type: ignore[arg-type]
    return item.sha256 if item and item.size else None


def texts_in(state: Mapping[str, Any]) -> Iterator[str]:
    for column in _TELLING.get(tuple(state), state):
        if isinstance(cell := state[column], str):
            yield cell


def texts_of(batch: Batch, change: Change) -> Iterator[str]:
    for image in filter(None, change[1:]):
        yield from texts_in(dict(zip(batch.columns, image, strict=True)))
