"""Events to and from their stored form: a topic, and JSON that names its schema version."""

import json
import pkgutil
from functools import lru_cache
from importlib import import_module
from typing import Any, cast

from eventsourcing.persistence import Mapper, StoredEvent
from pydantic_core import to_json

from ... import domain
from ...domain.aggregate import EVENT_TYPES, Event
from ...domain.errors import StoreUnavailable

# Importing an event registers its topic.
for _module in pkgutil.walk_packages(domain.__path__, f"{domain.__name__}."):
    import_module(_module.name)

_IN_COLUMNS = {"originator_id", "originator_version"}


class EventMapper(Mapper[str]):
    def __init__(self) -> None:
        """Pydantic does the work of the base class's transcoder."""

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        stream, version = domain_event.originator_id, domain_event.originator_version
        return StoredEvent(stream, version, domain_event.TOPIC, _state_of(domain_event))

    def to_domain_event(self, stored_event: StoredEvent) -> Event:
        it = stored_event
        return event_from(str(it.originator_id), it.originator_version, it.topic, it.state)


def _state_of(event: Event) -> bytes:
    fields = event.__pydantic_serializer__.to_json(event, exclude=_IN_COLUMNS)
    return b'{"schema":%d,%b' % (event.SCHEMA, fields[1:])


@lru_cache(maxsize=1_024)  # Every call loads the same few streams, and events are immutable.
def event_from(stream: str, version: int, topic: str, state: bytes) -> Event:
    kind = EVENT_TYPES.get(topic)
    try:
        opening = b'{"schema":%d,' % kind.SCHEMA if kind else b""
        if kind and state.startswith(opening) and state.endswith(b"}"):
            # With nothing to upcast, pydantic can parse it, which takes a third of the time.
            parts = state[len(opening) : -1], to_json(stream), version
            whole = b'{%b,"originator_id":%b,"originator_version":%d}' % parts
            return cast(Event, kind.__pydantic_validator__.validate_json(whole))
        fields = json.loads(state)
        schema = fields.pop("schema")
        if kind is None or schema > kind.SCHEMA:
            raise StoreUnavailable(
                f"Event {version} of {stream} was written by a later version. Upgrade."
            )
        for earlier in range(schema, kind.SCHEMA):
            fields = kind.upcast(fields, earlier)
        return kind.model_validate(
            fields | {"originator_id": stream, "originator_version": version}
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise StoreUnavailable(
            f"Event {version} of {stream} is damaged, and cannot be read."
        ) from error
