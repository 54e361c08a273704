"""Columns whose values nobody is shown. The journal keeps them, so undo still restores them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import Any

from .effect import SCHEMA, Batch, Change, ChangeCount, Effect, Image
from .secret_values import HIDDEN, Hiding, values_given

HIDDEN_AND_NEW = "(new secret)"
_MOST_VALUES = 40_000
"""As many as the statements of the largest transaction can spell out, before and after."""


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

    def named_in(self, params: Any) -> "SecretColumns":
        """Without each `table.*` whose table an operation does not name."""
        words = set(re.findall(r"[\w.]+", str(params).replace('"', "")))
        whole = {it for it in self.globs if not it.rpartition(".")[2].strip("* ")}
        return SecretColumns(
            [
                it
                for it in self.globs
                if it not in whole or any(map(SecretColumns([it]).may_be_in, words))
            ]
        )

    def given_in(self, params: Any) -> list[object]:
        return [*values_given(params, self.named_in(params).names)]

    def in_rows(self, returned: Any) -> Any:
        """A result, or a transaction's results, without the columns that may be secret."""
        if not (self and isinstance(returned, dict)):
            return returned
        if "statements" in returned:
            return {**returned, "statements": [*map(self.in_rows, returned["statements"])]}
        if not (at := {n for n, it in enumerate(returned.get("columns", ())) if self.names(it)}):
            return returned
        rows = [[HIDDEN if n in at else it for n, it in enumerate(row)] for row in returned["rows"]]
        return {**returned, "rows": rows}

    def may_be_in(self, collection: str) -> bool:
        return any(
            fnmatchcase(_plain(collection), _plain(it).rpartition(".")[0]) for it in self.globs
        )

    def copied_from(self, tables: Sequence[str]) -> "SecretColumns":
        """For a statement that reads these: a column of the same name elsewhere may be a copy."""
        read = [it for it in self.globs if any(map(SecretColumns([it]).may_be_in, tables))]
        return SecretColumns([*self.globs, *SecretColumns(read).in_any_table().globs])

    def in_any_table(self) -> "SecretColumns":
        """But for `table.*`, which would then be every column."""
        parts = (it.rpartition(".") for it in self.globs)
        return SecretColumns([f"{'*' if name.strip('* ') else it}.{name}" for it, _, name in parts])

    def hidden(self, effect: Effect) -> Effect:
        is_affected = any(self.may_be_in(it.collection) for it in effect.counts)
        return _Hidden(effect, self) if is_affected else effect

    def values_in(self, effect: Effect) -> Iterator[object]:
        return islice(self._values_in(effect), _MOST_VALUES)

    def _values_in(self, effect: Effect) -> Iterator[object]:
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


def key_without(key: str, values: Iterable[object]) -> str:
    """A secret can be its row's key, as a session's token often is."""
    return key if Hiding(values)(key) == key else HIDDEN


class _Hidden(Effect):
    def __init__(self, effect: Effect, secrets: SecretColumns) -> None:
        self._effect, self._secrets = effect, secrets

    @property
    def counts(self) -> tuple[ChangeCount, ...]:
        return self._effect.counts

    def batches(self, collection: str | None = None) -> Iterator[Batch]:
        for batch in self._effect.batches(collection):
            places = self._secrets.places_in(batch)
            yield replace(batch, changes=[self._shown(batch, it, places) for it in batch.changes])

    def window(self, start: int, size: int) -> Iterator[tuple[Batch, Change]]:
        for batch, change in self._effect.window(start, size):
            places = self._secrets.places_in(batch)
            yield replace(batch, changes=()), self._shown(batch, change, places)

    def _shown(self, batch: Batch, change: Change, places: Sequence[int]) -> Change:
        if places or batch.collection == SCHEMA:
            return _masked(change, places)
        key, before, after = map(self._hiding, change)
        return key if key == change[0] else HIDDEN, before, after

    @cached_property
    def _hiding(self) -> Hiding:
        """For other tables, such as one in which a trigger logs whole rows."""
        return Hiding(self._secrets.values_in(self._effect))


def _masked(change: Change, places: Sequence[int]) -> Change:
    def masked(image: Image | None, earlier: Image | None) -> Image | None:
        return image and [
            _mask(earlier and earlier[at], cell) if at in places else cell
            for at, cell in enumerate(image)
        ]

    key, before, after = change
    key = key_without(key, (it[at] for it in (before, after) if it for at in places))
    return key, masked(before, None), masked(after, before)


def _mask(earlier: object, value: object) -> str | None:
    """NULL is no secret, and a reviewer needs to see that a password is cleared."""
    if value is None or value == HIDDEN_AND_NEW:  # A stored report may have been through here.
        return None if value is None else HIDDEN_AND_NEW
    return HIDDEN if earlier is None or repr(earlier) == repr(value) else HIDDEN_AND_NEW


def _plain(name: str) -> str:
    return name.replace('"', "").strip().lower().removeprefix("public.")
