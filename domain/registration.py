"""A resource's place in the ledger. Its URL, which may hold a password, is in the journal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from .aggregate import Aggregate, Event, Ref, Stamp


class ResourceAdded(Event):
    TOPIC = "resource.added"
    kind: str
    connection: Ref
    generation: int
    """Rises when a name is used again, so that old actions never reach the new resource."""


class HandlerRegistered(Event):
    """The actor can compensate these caller-executed tools."""

    TOPIC = "resource.handler_registered"
    tools: tuple[str, ...]


class ResourceRemoved(Event):
    TOPIC = "resource.removed"


class RemovalFailed(Event):
    """Uninstalling failed, so the resource is still guarded."""

    TOPIC = "resource.removal_failed"
    code: str


@dataclass(frozen=True)
class Binding:
    """What a resource's name stands for."""

    kind: str
    connection: Ref
    generation: int
    handlers: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a tool and a principal."""


@dataclass
class Registration(Aggregate):
    TOPIC = "resource"

    current: Binding | None = None
    generation: int = 0
    removed: Binding | None = None

    def add(self, stamp: Stamp, kind: str, connection: Ref) -> None:
        """For a name that is in use, this gives the same resource a new URL."""
        same = self.current is not None
        generation = self.generation if same else self.generation + 1
        self._record(
            ResourceAdded(
                **self._next(stamp), kind=kind, connection=connection, generation=generation
            )
        )

    def register_handler(self, stamp: Stamp, tools: Iterable[str]) -> None:
        known = self.current.handlers if self.current else frozenset()
        if new := sorted({tool for tool in tools if (tool, stamp.actor) not in known}):
            self._record(HandlerRegistered(**self._next(stamp), tools=tuple(new)))

    def remove(self, stamp: Stamp) -> None:
        self._record(ResourceRemoved(**self._next(stamp)))

    def undo_removal(self, stamp: Stamp, code: str) -> None:
        self._record(RemovalFailed(**self._next(stamp), code=code))

    def _fold(self, event: Event) -> None:
        match event:
            case ResourceAdded():
                kept = self.current if event.generation == self.generation else None
                handlers = kept.handlers if kept else frozenset()
                self.current = Binding(event.kind, event.connection, event.generation, handlers)
                self.generation = event.generation
            case HandlerRegistered() if self.current:
                added = {(tool, event.actor) for tool in event.tools}
                self.current = replace(self.current, handlers=self.current.handlers | added)
            case ResourceRemoved():
                self.current, self.removed = None, self.current
            case RemovalFailed():
                self.current = self.removed
