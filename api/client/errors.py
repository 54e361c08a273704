"""Errors that arise in the client. The ledger's own refusals are in `domain/errors.py`."""

from ...application.messages.answers import ActionAnswer
from ...domain.errors import Blocked, LedgerError, StoreUnavailable


class NoAnswer(StoreUnavailable):
    """The ledger did not answer. Unlike with a refusal, the call may have taken effect."""

    idempotency_key: str | None = None
    """Set if the call may have arrived. Repeating it with this key does nothing twice."""


class NotExecuted(LedgerError):
    """The action has no result to give. Its `action` says why."""

    code, http_status = "NOT_EXECUTED", 409


class Held(NotExecuted):
    """The wait timed out. The action is still open, and can be resumed."""

    code = "HELD"


class Rejected(NotExecuted):
    code = "REJECTED"


class OutcomeUnknown(LedgerError):
    """The action may have taken effect. Do not repeat it until a person has checked."""

    code, http_status = "OUTCOME_UNKNOWN", 409


class NothingChanged(Exception):
    """Raise this in a tool or a compensation to say that it failed before it did anything."""


def error_about(action: ActionAnswer, link: str) -> LedgerError:
    """For an action that did not end `executed`."""
    it = f"'{action.operation}' on '{action.resource}'"
    why = action.message or (action.error.detail if action.error else "")
    kind: type[LedgerError]
    match action.status:
        case "blocked":
            kind, words = Blocked, f"{it} is blocked. {action.validation.reasoning}"
        case "rejected":
            kind, words = Rejected, f"{it} was rejected. {why}"
        case "pending":
            kind, words = Held, f"{it} is waiting for a decision."
        case "approved" if action.not_before:
            kind, words = Held, f"{it} is approved, to run from {action.not_before:%FT%TZ}."
        case "approved" | "executing":
            kind, words = Held, f"{it} is {action.status}, and has no result yet."
        case "unknown":
            kind, words = OutcomeUnknown, f"Nobody knows whether {it} took effect. {why}"
        case _:
            kind, words = NotExecuted, f"The status of {it} is {action.status}. {why}"
    return kind(f"{words.strip()} See {link}", action=action)
