"""Works out what an operation would change, by reading alone."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ....application.ports.resource import NotPreviewable
from ....application.settings import Limits
from ....domain.errors import InvalidOperation, TooLarge
from ....domain.operation import Operation
from .globs import matches
from .items import Item, Shift, attributes_from, attributes_text
from .operations import OPERATIONS, Delete, Move, Write
from .paths import ancestors, checked, is_spare, name_of, parent_of, raw, top_of
from .tree import Tree, identity

SHOWN_BYTES = 64 * 2**10


@dataclass
class Plan:
    shifts: list[Shift] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    content: bytes = b""


class Planner:
    def __init__(self, tree: Tree, limits: Limits) -> None:
        self._tree, self._limits = tree, limits

    def plan(self, operation: Operation) -> Plan:
        if operation.name == "delete":
            return self._delete(operation.typed(Delete))
        if operation.name == "write":
            return self._write(operation.typed(Write))
        if operation.name == "move":
            return self._move(operation.typed(Move))
        raise InvalidOperation(
            f"A folder has no operation '{operation.name}'. Use one of {', '.join(OPERATIONS)}."
        )

    def _delete(self, delete: Delete) -> Plan:
        if delete.glob is not None:
            named = set(matches(self._tree, delete.glob))
        else:
            named = {self._existing(checked(path)) for path in delete.paths or ()}
        tops = sorted({top_of(path, named) for path in named})
        items, notes = self._restorable_items(tops)
        return Plan([(item, None) for item in items], notes if tops else ["Nothing matches."])

    def _write(self, write: Write) -> Plan:
        path, data = checked(write.path), write.data()
        if write.path.endswith(("/", "/.")):
            raise InvalidOperation(f"'{write.path}' names a folder. Give the file's full path.")
        sha256 = hashlib.sha256(data).hexdigest()
        new = Item(path, "file", len(data), sha256, text=readable(data))
        status = self._tree.status(path)
        if status is None:
            return Plan([*self._missing_parents(path), (None, new)], content=data)
        if not stat.S_ISREG(status.st_mode):
            what = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "not a regular file"
            raise InvalidOperation(f"'{path}' is {what}. Write to another path, or delete it.")
        self._require_changeable(path)
        (old,), notes = self._restorable_items([path])
        if old.sha256 == sha256:
            return Plan(notes=["The file already has this content."])
        with self._tree.file(path) as file:
            old = old._replace(text=readable(file.read(SHOWN_BYTES + 1)))
        # As when a program writes in place, new contents do not inherit the old ones' privileges.
        attributes = attributes_from(old.attributes)
        attributes.pop("security.capability", None)
        mode = f"{stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID):04o}"
        new = new._replace(mode=mode, owner=old.owner, attributes=attributes_text(attributes))
        return Plan([(old, new)], notes, data)

    def _move(self, move: Move) -> Plan:
        source, destination = self._existing(checked(move.source)), checked(move.destination)
        if self._tree.status(destination):
            raise InvalidOperation(
                f"'{destination}' already exists, and a move never replaces anything. The "
                f"destination is the full new path, such as 'folder/{name_of(source)}'."
            )
        if source in ancestors(destination):
            raise InvalidOperation(f"'{source}' cannot be moved into itself.")
        found = list(self._walk([source]))
        if move.destination.endswith(("/", "/.")) and found[0][0].type != "folder":
            raise InvalidOperation(
                f"Give the full new path, such as '{destination}/{name_of(source)}'."
            )
        way = self._missing_parents(destination)
        reached = self._tree.status(parent_of(way[0][1].path if way else destination))
        if reached and reached.st_dev != found[0][1].st_dev:
            raise InvalidOperation("A move cannot cross file systems. Write a copy, then delete.")
        moved = [(i, i._replace(path=destination + i.path[len(source) :])) for i, _ in found]
        return Plan([*way, *moved])

    def _existing(self, path: str) -> str:
        with self._tree.beside(path):  # Raises if a parent folder is missing.
            if self._tree.status(path) is None:
                hint = " Paths are literal: a pattern goes in a delete's glob." * ("*" in path)
                raise InvalidOperation(f"There is no '{path}'.{hint}")
        return path

    def _missing_parents(self, path: str) -> list[tuple[None, Item]]:
        missing = [above for above in ancestors(path) if self._tree.status(above) is None]
        reached = parent_of(missing[-1] if missing else path)
        with self._tree.folder(reached) as folder:
            longest = os.fpathconf(folder, "PC_NAME_MAX")
        if any(len(raw(name)) > longest for name in path.split("/")):
            raise InvalidOperation(f"A name can have at most {longest} bytes. Use a shorter one.")
        self._require_changeable(reached)
        return [(None, Item(above, "folder")) for above in reversed(missing)]

    def _restorable_items(self, tops: list[str]) -> tuple[list[Item], list[str]]:
        """Everything in these paths, provided that undo could make it again."""
        items: list[Item] = []
        first_names: dict[tuple[int, int], str] = {}
        other_names = foreign = 0
        user, groups = os.geteuid(), {os.getegid(), *os.getgroups()}
        for item, status in self._walk(tops):
            if item.type == "special":
                raise _uncapturable(item.path, "is a pipe, socket or device")
            if user != 0 and (status.st_uid != user or status.st_gid not in groups):
                foreign += 1
                if item.type == "folder" and status.st_uid != user:
                    self._require_changeable(item.path)
            if item.type == "file" and status.st_nlink > 1:
                first = first_names.setdefault(identity(status), item.path)
                other_names += status.st_nlink - 1 if first == item.path else -1
                item = item._replace(hard_link_to=None if first == item.path else first)
            items.append(item)
        notes = []
        if other_names:
            notes.append(
                f"Hard links that stay as they are: {other_names}. Undo restores the contents "
                "as a separate file."
            )
        if foreign:
            notes.append(
                f"Items of other users or groups: {foreign}. Undo restores them as the ledger's "
                "where it may not give them back."
            )
        return items, notes

    def _walk(self, tops: Iterable[str]) -> Iterator[tuple[Item, os.stat_result]]:
        count, devices, mounted = 0, dict[str, int](), self._tree.mount_points()
        for top in tops:
            if (around := parent_of(top)) not in devices:
                self._require_changeable(around)
                with self._tree.folder(around) as folder:
                    devices[around] = os.fstat(folder).st_dev
            try:
                for item, status in self._tree.walk(top):
                    elsewhere = item.type == "folder" and status.st_dev != devices[around]
                    if elsewhere or item.path in mounted:
                        raise _uncapturable(item.path, "is where another file system is mounted")
                    if is_spare(name_of(item.path)):
                        raise _uncapturable(item.path, "belongs to an unfinished action")
                    if (count := count + 1) > self._limits.items_per_action:
                        raise TooLarge(
                            f"This changes more than {count - 1:,} files. Split it into several "
                            "actions, or raise limits.items_per_action in the settings."
                        )
                    yield item, status
            except PermissionError as error:
                raise _uncapturable(error.filename, "cannot be read by the ledger") from None

    def _require_changeable(self, path: str) -> None:
        if not self._tree.may_change(path):
            raise InvalidOperation(f"The ledger's user may not change '{path or '.'}'.")


def _uncapturable(path: str, why: str) -> NotPreviewable:
    return NotPreviewable(
        "uncapturable", f"'{path}' {why}, so undo could not restore it. Leave it out."
    )


def readable(data: bytes) -> str | None:
    try:
        return data.decode() if len(data) <= SHOWN_BYTES and b"\0" not in data else None
    except UnicodeDecodeError:
        return None
