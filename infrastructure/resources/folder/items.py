"""The state of a file, folder or link, and its image in an effect."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ....domain.effect import Batch, Cell, Effect
from ...journal.packing import PackedEffect, chunked

COLLECTION = "files"
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001


class Item(NamedTuple):
    """In an item that is yet to be made, a mode, owner or time of None is left to the system."""

    path: str
    type: str
    """`file`, `folder`, `link` or `special`."""
    size: int | None = None
    sha256: str | None = None
    target: str | None = None
    mode: str | None = None
    owner: str | None = None
    modified: str | None = None
    attributes: str | None = None
    hard_link_to: str | None = None
    """An earlier item of the same action that is the same file."""
    text: str | None = None
    """What a small file says, so that a reviewer can read what a write changes."""

    @property
    def substance(self) -> tuple[str, str | None, str | None]:
        return self.type, self.sha256, self.target

    @property
    def state(self) -> tuple[Cell, ...]:
        """A folder's time is left out, since it moves whenever something in it comes or goes."""
        time = None if self.type == "folder" else self.modified
        return *self.substance, self.mode, self.owner, self.attributes, time


Shift = tuple[Item | None, Item | None]
"""One item before and after. A move has two paths, and an overwrite has one."""

FolderTimes = Mapping[str, Sequence[Any]]
"""For each folder around the items: its time in nanoseconds, and a hash of its names."""


def time_text(nanoseconds: int) -> str:
    """Text, because JSON readers would round the number."""
    seconds, rest = divmod(nanoseconds, 10**9)
    try:
        return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}.{rest:09}Z"
    except OverflowError:
        return str(nanoseconds)


def time_number(text: str) -> int:
    if not text.endswith("Z"):
        return int(text)
    whole, _, rest = text[:-1].partition(".")
    return (datetime.fromisoformat(whole) - _EPOCH) // timedelta(seconds=1) * 10**9 + int(rest)


def attributes_text(attributes: Mapping[str, bytes]) -> str | None:
    encoded = {name: base64.b64encode(value).decode() for name, value in attributes.items()}
    return json.dumps(encoded, sort_keys=True) if encoded else None


def attributes_from(text: str | None) -> dict[str, bytes]:
    return {name: base64.b64decode(value) for name, value in json.loads(text or "{}").items()}


def lost(shift: Shift) -> Item | None:
    """The item whose contents this shift removes from the folder."""
    before, after = shift
    is_lost = before and (after is None or after.path == before.path) and not is_adjusted(shift)
    return before if is_lost else None


def is_adjusted(shift: Shift) -> bool:
    """Whether it is a folder that stays, with another mode, owner or attributes."""
    before, after = shift
    return bool(before and after and before[:2] == after[:2] and before.type == "folder")


def made(shift: Shift) -> Item | None:
    return lost((shift[1], shift[0]))


def effect_of(
    shifts: Sequence[Shift], times: FolderTimes | None = None, *, is_recorded: bool = False
) -> Effect:
    """With `times` it is the effect of a real execution, whose contents are in the vault."""

    def batches() -> Iterator[Batch]:
        shared: dict[str, Any] = {"recorded": True} if is_recorded else {}
        layout = {**shared, "times": times} if times else shared
        for chunk in chunked((key_of(shift), *shift) for shift in shifts):
            gone = [item for _, *images in chunk if (item := lost(shift_of(images)))]
            hashes = {item.sha256 for item in gone if item.sha256 and times is not None}
            yield Batch(COLLECTION, Item._fields, chunk, layout, "path", bool(gone), sorted(hashes))
            layout = shared

    return PackedEffect.of(batches())


def shifts_of(effect: Effect) -> list[Shift]:
    return [shift_of(change[1:]) for batch in effect.batches() for change in batch.changes]


def is_recorded(effect: Effect) -> bool:
    return any(batch.layout.get("recorded") for batch in effect.batches())


def times_of(effect: Effect) -> FolderTimes:
    return next((batch.layout.get("times", {}) for batch in effect.batches()), {})


def key_of(shift: Shift) -> str:
    return next(item.path for item in shift if item)


def shift_of(images: Sequence[Any]) -> Shift:
    before, after = (None if image is None else Item(*image) for image in images)
    return before, after
