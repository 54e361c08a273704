"""Tries undos on a folder without changing it, and says what can be done about each conflict."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ....application.ports.resource import UndoConflict, Vault
from ....domain.effect import Batch, Change, Effect
from ....domain.merge import Conflict, State, Take
from ..common.items import STAYING, Fate, FateOf
from ..common.stepwise import ItemRehearsal
from .items import (
    COLLECTION,
    Item,
    Shift,
    effect_of,
    is_adjusted,
    is_recorded,
    key_of,
    made,
    shift_of,
    shifts_of,
)
from .paths import parent_of, top_of
from .plan import SHOWN_BYTES, readable
from .refusals import refusal
from .tree import NoWay, Tree
from .undo_plan import Outlook, plan_undo, without_occupied_folders


class FolderRehearsal(ItemRehearsal):
    def __init__(self, tree: Tree, vault: Vault, is_uncovered: Callable[[str], bool]) -> None:
        self._is_uncovered = is_uncovered
        self._tree, self._vault, self._outlook = tree, vault, Outlook(tree)
        self._planned: list[Shift] = []
        self._staying: list[str] = []

    def plan(self, effect: Effect) -> Effect:
        try:
            self._planned = self.shifts_to_undo(effect)
        except OSError as error:
            raise UndoConflict([Conflict(COLLECTION, None, refusal(error).detail)]) from None
        for sha256 in {it.sha256 for it in filter(None, map(made, self._planned)) if it.sha256}:
            self._vault.open(sha256).close()
        return effect_of(self._planned)

    def shifts_to_undo(self, effect: Effect) -> list[Shift]:
        done = shifts_of(effect)
        if is_recorded(effect):
            done, self._staying = without_occupied_folders(self._outlook, done, self._is_uncovered)
        return plan_undo(self._outlook, done)

    def assume(self) -> None:
        self._outlook.assume(self._planned)
        if self._staying:
            listed = ", ".join(f"'{path}'" for path in self._staying[:8])
            self.notes = [*self.notes, f"Folders stay for what is not covered: {listed}."]
            self._staying = []

    def read(self, batch: Batch) -> Mapping[int, State]:
        found = {}
        for at, change in enumerate(batch.changes):
            before, after = shift_of(change[1:])
            with suppress(PermissionError):
                if (place := after or before) and (item := self._outlook.item(place.path)):
                    found[at] = self._shown(item)._asdict()
        return found

    def overwriting(self, batch: Batch, change: Change, now: State | None) -> dict[Take, Change]:
        """A folder that is in the way is never removed, since nobody was shown what is in it."""
        key, (before, after) = change[0], shift_of(change[1:])
        present = shift_of([now and list(now.values()), None])[0]
        is_move = before and after and before.path != after.path
        if present is None:
            return {} if is_move else {"before": (key, before, None)}
        if before and after and is_move:  # Its earlier contents were not kept, so it goes as it is.
            is_same = present.type == after.type and present.state != after.state
            return {"before": (key, present._replace(path=key), present)} if is_same else {}
        is_as_left = after is not None and present.state == after.state
        if is_adjusted((before, after)) or (
            is_as_left and "folder" in (present.type, before and before.type)
        ):
            return (
                {"before": (key, before, present)} if after and present.type == after.type else {}
            )
        if before and present.type == before.type == "folder":
            return {"before": (key, None, None)}
        if present.type in ("folder", "special") or (before and before.type == "folder"):
            return {}
        return {"before": (key, before, present)}

    def followers(self, effect: Effect, fate_of: FateOf) -> Iterator[tuple[Conflict, Fate]]:
        shifts = {key_of(shift): shift for shift in shifts_of(effect)}
        staying = {key: it for key in shifts if (it := fate_of(COLLECTION, key)) and it in STAYING}
        moved = {key for key, (old, new) in shifts.items() if old and new and old.path != new.path}
        stuck = {top_of(key, moved): (key, staying[key]) for key in moved & staying.keys()}
        inside = {parent_of(new.path): key for key in staying if (new := shifts[key][1])}
        for key, (before, after) in shifts.items():
            if key in moved and (other := stuck.get(top_of(key, moved))):
                reason = f"'{key}' was moved together with '{other[0]}', which cannot go back."
                yield Conflict(COLLECTION, key, reason), other[1]
            elif before and (around := parent_of(key)) in staying and not shifts[around][1]:
                reason = f"'{key}' belongs in the folder '{around}', which cannot come back."
                yield Conflict(COLLECTION, key, reason), staying[around]
            elif after and not before and key in inside:
                reason = f"'{key}' holds '{inside[key]}', which has to stay."
                yield Conflict(COLLECTION, key, reason), staying[inside[key]]

    def _shown(self, item: Item) -> Item:
        if item.type == "folder":  # Its time moves whenever something in it comes or goes.
            return item._replace(modified=None)
        if item.type != "file" or self._outlook.is_assumed(item.path):
            return item
        with suppress(NoWay, OSError), self._tree.file(item.path) as file:
            return item._replace(text=readable(file.read(SHOWN_BYTES + 1)))
        return item
