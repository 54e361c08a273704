"""Columns whose values nobody is shown. The journal keeps them, so undo still restores them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from .effect import Batch, Change, ChangeCount, Effect, Image

HIDDEN, HIDDEN_AND_NEW = "(secret)", "(new secret)"
_SHORTEST_IN_TEXT = 4
"""Hiding a shorter value wherever it occurs would garble a statement."""


@dataclass(frozen=True)
class SecretColumns:
    globs: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.globs)

    def has(self, collection: str, column: str) -> bool:
        name = _plain(f"{collection}.{column}")
        return any(fnmatchcase(name, _plain(glob)) for glob in self.globs)

    def names(self, column: str) -> bool:
        """Whether a returned column of this name may be one, whatever its table."""
        return any(fnmatchcase(_plain(column), _plain(it).rpartition(".")[2]) for it in self.globs)

    def may_be_in(self, collection: str) -> bool:
        return any(
            fnmatchcase(_plain(collection), _plain(it).rpartition(".")[0]) for it in self.globs
        )

    def hidden(self, effect: Effect) -> Effect:
        is_affected = any(self.may_be_in(it.collection) for it in effect.counts)
        return _Hidden(effect, self) if is_affected else effect

    def values_in(self, effect: Effect) -> Iterator[object]:
        for name in (it.collection for it in effect.counts if self.may_be_in(it.collection)):
            for batch in effect.batches(name):
                places = self.places_in(batch)
                images = (image for _, *both in batch.changes for image in both if image)
                yield from (image[at] for image in images for at in places)

    def places_in(self, batch: Batch) -> list[int]:
        return [at for at, name in enumerate(batch.columns) if self.has(batch.collection, name)]

    def in_states(
        self, collection: str, states: Sequence[Mapping[str, Any] | None]
    ) -> list[dict[str, Any] | None]:
        """Of one row, oldest first. Each shows whether its value differs from the one before."""
        shown: list[dict[str, Any] | None] = []
        earlier: Mapping[str, Any] = {}
        for state in states:
            secret = [name for name in state or () if self.has(collection, name)]
            masks = {it: _mask(earlier.get(it), state[it]) for it in secret} if state else {}
            shown.append(None if state is None else {**state, **masks})
            earlier = state or earlier
        return shown


def without_values(data: Any, values: Iterable[object]) -> Any:
    """JSON, such as a statement's parameters, with these values hidden wherever they are quoted."""
    texts = {str(it) for it in values if isinstance(it, str | int | float)}
    texts = {it for it in texts if len(it) >= _SHORTEST_IN_TEXT}
    spellings = sorted(texts | {it.replace("'", "''") for it in texts}, key=len, reverse=True)

    def hide(it: Any) -> Any:
        if isinstance(it, dict):
            return {name: hide(member) for name, member in it.items()}
        if isinstance(it, list | tuple):
            return [hide(member) for member in it]
        if str(it) in texts:
            return HIDDEN
        for spelling in spellings if isinstance(it, str) else ():
            it = it.replace(spelling, HIDDEN)
        return it

    return hide(data) if texts else data


class _Hidden(Effect):
    def __init__(self, effect: Effect, secrets: SecretColumns) -> None:
        self._effect, self._secrets = effect, secrets

    @property
    def counts(self) -> tuple[ChangeCount, ...]:
        return self._effect.counts

    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        for batch in self._effect.batches(collection):
            places = self._secrets.places_in(batch)
            yield replace(batch, changes=[_masked(it, places) for it in batch.changes])

    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        for batch, change in self._effect.window(start, size):
            yield replace(batch, changes=()), _masked(change, self._secrets.places_in(batch))


def _masked(change: Change, places: Sequence[int]) -> Change:
    def masked(image: Image | None, earlier: Image | None) -> Image | None:
        return image and [
            _mask(earlier and earlier[at], cell) if at in places else cell
            for at, cell in enumerate(image)
        ]

    key, before, after = change
    return key, masked(before, None), masked(after, before)


def _mask(earlier: object, value: object) -> str | None:
    """NULL is no secret, and a reviewer needs to see that a password is cleared."""
    if value is None or value == HIDDEN_AND_NEW:  # A stored report may have been through here.
        return None if value is None else HIDDEN_AND_NEW
    return HIDDEN if earlier is None or repr(earlier) == repr(value) else HIDDEN_AND_NEW


def _plain(name: str) -> str:
    return name.replace('"', "").strip().lower().removeprefix("public.")
