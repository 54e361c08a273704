"""Events, and the aggregates that are folded from them.

An event holds identities, counts, levels and journal references. Whatever could be personal data
is in the journal, where it can be erased without changing the log.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypedDict, get_args

from pydantic import BaseModel, ConfigDict

Ref = Annotated[str, "journal entry"]
"""The salted hash by which an event names, and seals, an entry in the journal."""

EffectRef = Annotated[str, "journal entry", "effect"]
"""A `Ref` to an effect's manifest, which names further entries."""

LEDGER = "ledger"
"""The actor of what the ledger does by itself."""

EVENT_TYPES: dict[str, type["Event"]] = {}
AGGREGATE_TYPES: dict[str, type["Aggregate"]] = {}


class Stamp(NamedTuple):
    """Who acts, and when."""

    actor: str
    at: datetime


class Event(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    TOPIC: ClassVar[str]
    """The stored name, `aggregate.event`. It stays when the class moves or is renamed."""
    SCHEMA: ClassVar[int] = 1
    """The version of the stored fields. Raise it with `upcast` when they change."""

    originator_id: str
    originator_version: int
    timestamp: datetime
    actor: str

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if EVENT_TYPES.setdefault(cls.TOPIC, cls) is not cls:
            raise TypeError(f"Two events have the topic {cls.TOPIC}.")

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema: int) -> dict[str, Any]:
        """Turn the fields that version `schema` stored into those of the next version."""
        raise NotImplementedError(f"{cls.TOPIC} has no upcaster from version {schema}.")

    def refs(self) -> list[Ref]:
        """Every journal entry that it names."""
        return list(_marked(self, "journal entry"))

    def effect_refs(self) -> list[Ref]:
        """The `refs` that are effects."""
        return list(_marked(self, "effect"))


def _marked(model: BaseModel, mark: str) -> Iterator[Ref]:
    marked = _fields_marked(type(model), mark)
    for name, value in vars(model).items():
        for member in value if isinstance(value, tuple) else (value,):
            if isinstance(member, BaseModel):
                yield from _marked(member, mark)
            elif member is not None and name in marked:
                yield member


@cache
def _fields_marked(kind: type[BaseModel], mark: str) -> frozenset[str]:
    def has_mark(annotation: Any) -> bool:
        return mark in getattr(annotation, "__metadata__", ()) or any(
            map(has_mark, get_args(annotation))
        )

    fields = kind.model_fields.items()
    return frozenset(name for name, it in fields if mark in it.metadata or has_mark(it.annotation))


class Envelope(TypedDict):
    originator_id: str
    originator_version: int
    timestamp: datetime
    actor: str


@dataclass
class Aggregate(ABC):
    """State folded from one stream of events. A command checks its rules, then records events."""

    TOPIC: ClassVar[str]

    id: str
    version: int = 0
    pending: list[Event] = field(default_factory=list, repr=False, compare=False)
    """Recorded, and not yet saved."""

    def __init_subclass__(cls) -> None:
        AGGREGATE_TYPES[cls.TOPIC] = cls

    @classmethod
    def stream(cls, id: str) -> str:
        return f"{cls.TOPIC}:{id}"

    def replay(self, event: Event) -> None:
        self.version = event.originator_version
        self._fold(event)

    @abstractmethod
    def _fold(self, event: Event) -> None:
        """Apply one event to the state. It checks nothing, since it runs on every load."""

    def _next(self, stamp: Stamp) -> Envelope:
        return {
            "originator_id": self.stream(self.id),
            "originator_version": self.version + 1,
            "timestamp": stamp.at,
            "actor": stamp.actor,
        }

    def _record(self, event: Event) -> None:
        self.replay(event)
        self.pending.append(event)


def folded(events: Iterable[Any]) -> Aggregate:
    """The aggregate that one stream's events, from its first, add up to."""
    first, *rest = events
    topic, _, id = first.originator_id.partition(":")
    aggregate = AGGREGATE_TYPES[topic](id)
    for event in (first, *rest):
        aggregate.replay(event)
    return aggregate
