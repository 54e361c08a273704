"""The query parameters by which actions and events are found."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import AfterValidator, TypeAdapter, ValidationError

from ...application.ports.store import ActionFilter, EventFilter
from ...domain.action import Status
from ...domain.aggregate import EVENT_TYPES
from ...domain.errors import InvalidRequest
from ...domain.plain_data import explain
from ...domain.verdict import Category, Level

MOST_VALUES = 100

_PLURALS = {"status": "statuses", "level": "levels", "category": "categories", "type": "types"}


def _in_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("must be between the years 2 and 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Time = Annotated[datetime, AfterValidator(_in_utc)]


async def _shared(
    run_id: str | None = None,
    resource: str | None = None,
    status: Annotated[list[Status] | None, Query(max_length=MOST_VALUES)] = None,
    principal: Annotated[str | None, Query(description="Its actor, owner or subject.")] = None,
    approver: str | None = None,
    collection: Annotated[str | None, Query(description="Such as a table.")] = None,
    key: Annotated[str | None, Query(description="A row's key, or a path.")] = None,
    level: Annotated[list[Level] | None, Query(max_length=MOST_VALUES)] = None,
    category: Annotated[list[Category] | None, Query(max_length=MOST_VALUES)] = None,
    overridden: Annotated[bool, Query(description="Only what an admin overrode.")] = False,
    since: Time | None = None,
    until: Annotated[Time | None, Query(description="Up to, and not including.")] = None,
) -> dict[str, Any]:
    return {
        "run_id": run_id,
        "resource": resource,
        "statuses": status or (),
        "principal": principal,
        "approver": approver,
        "collection": collection,
        "key": key,
        "levels": level or (),
        "categories": category or (),
        "overridden": overridden,
        "since": since,
        "until": until,
    }


_Shared = Annotated[dict[str, Any], Depends(_shared)]


async def _of_actions(shared: _Shared, proposer: str | None = None) -> ActionFilter:
    return ActionFilter(proposer=proposer, **shared)


async def _of_events(
    shared: _Shared,
    action_id: str | None = None,
    type: Annotated[list[str] | None, Query(max_length=MOST_VALUES)] = None,
    actor: str | None = None,
    code: Annotated[str | None, Query(description="Of a refusal or a failure.")] = None,
) -> EventFilter:
    types = _known(type or ())
    return EventFilter(action_id=action_id, types=types, actor=actor, code=code, **shared)


def _known(types: Sequence[str]) -> Sequence[str]:
    """A misspelt type would find nothing, which reads as though nothing had happened."""
    for name in types:
        if name not in EVENT_TYPES:
            near = " or ".join(get_close_matches(name[:80], EVENT_TYPES, cutoff=0))
            raise InvalidRequest(f"There is no type of event '{name[:80]}'. Did you mean {near}?")
    return types


def event_filter(given: Mapping[str, Any]) -> EventFilter:
    """Build a filter from unvalidated parameters, for the console and the command line."""
    try:
        where = TypeAdapter(EventFilter).validate_python(
            {_PLURALS.get(name, name): value for name, value in given.items()}
        )
    except ValidationError as error:
        raise InvalidRequest(f"{explain(error)}.") from None
    _known(where.types)
    return where


WhichActions = Annotated[ActionFilter, Depends(_of_actions)]
WhichEvents = Annotated[EventFilter, Depends(_of_events)]
