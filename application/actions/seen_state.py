"""Refuses a decision on an action that has moved on since its sender was shown it."""

from collections.abc import Iterator

from ...domain import action_events as events
from ...domain.action import WAITING, Action
from ...domain.aggregate import Event
from ...domain.effect import affected_count
from ...domain.errors import InvalidRequest, StalePreview
from ...domain.principal import Caller


def state_of(action: Action) -> str:
    """The version of the last event that could change a person's mind."""
    return str(max((event.originator_version for event, _ in _notable_events(action)), default=0))


def require_as_seen(action: Action, seen: str | None, caller: Caller) -> None:
    """An action that is over needs no check: its status refuses the decision, in better words."""
    if seen is None or action.status not in (*WAITING, "unknown"):
        return
    if not (seen.isascii() and seen.isdigit() and int(seen) <= action.version):
        raise InvalidRequest("'seen' must be the `state` that this action had when you read it.")
    news = [
        words
        for event, words in _notable_events(action)
        if event.originator_version > int(seen) and not _is_own_approval(event, caller)
    ]
    if news:
        raise StalePreview(
            f"This action has changed since you saw it, so nothing was done. {' '.join(news[-3:])}",
            action=action,
        )


def _notable_events(action: Action) -> Iterator[tuple[Event, str]]:
    """Each event that could change a person's mind, with a sentence that says what happened."""
    last: events.Validated | None = None
    went_stale = False
    for event in action.history:
        match event:
            case events.PreviewWentStale():
                went_stale = True
            case events.Validated():
                if last is None or went_stale:
                    yield event, _new_preview(last, event)
                elif _verdict(last) != _verdict(event):
                    yield event, f"It has a new verdict: {event.level.replace('_', ' ')}."
                last, went_stale = event, False
            case events.Approved(automatic=True):
                yield event, "It was let through."
            case events.Endorsed() | events.Approved():
                yield event, f"{event.actor} approved it."
            case events.OutcomeUnknown():
                yield event, "A later call or compensation has an unknown outcome."


def _new_preview(old: events.Validated | None, new: events.Validated) -> str:
    if not (old and old.preview and new.preview):
        return "It was checked again."
    was, now = (affected_count(it.changes) for it in (old.preview, new.preview))
    if was == now:
        return "It has a new preview, with other items or values."
    return f"It has a new preview, which changes {now:,} instead of {was:,}."


def _verdict(event: events.Validated) -> object:
    return event.level, event.risks, event.approvals_needed


def _is_own_approval(event: Event, caller: Caller) -> bool:
    """So that a call which is sent twice is not refused for its own result."""
    return isinstance(event, events.Endorsed | events.Approved) and event.actor == caller.name
