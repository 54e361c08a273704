"""Refusals and notices, for a model: nothing was committed, why, and what to do instead."""

from ...application.messages.answers import ActionAnswer
from ...application.ports.gateway import REFUSED, ClientError, SessionEnded
from ...domain.errors import LedgerError

NO_WAIT = "Safety Ledger: this commit cannot wait, because its connection holds an advisory lock."
_NOTHING = "Safety Ledger: nothing was committed."
_SEND_AGAIN = "Once it is approved, send the same transaction again."
_NOT_AROUND = "Do not try to reach the same result another way."
_AFTER_AN_ERROR = {
    "FORBIDDEN": "Tell the user. Do not look for another way to do it.",
    "FROZEN": "Stop making changes, and tell the user.",
    "STALE_PREVIEW": "Send the transaction again. If it does the same, its approval still stands.",
}


def held(action: ActionAnswer, link: str, seconds: float) -> str:
    return (
        f"Safety Ledger holds this commit for a person, who decides at {link} . It waits up to "
        f"{seconds:g} seconds, with no lock held. {_why(action)}"
    )


def of_action(action: ActionAnswer, link: str) -> ClientError:
    said = f' Their message: "{action.message}"' if action.message else ""
    if action.status == "blocked":
        override = (
            f" An admin can override it. {_SEND_AGAIN}" if action.validation.overridable else ""
        )
        outcome = f"It is blocked. {_why(action)}"
        advice = f"Choose a safer change, or tell the user.{override}"
    elif action.status in ("pending", "approved"):
        outcome = f"It is held for a person, and will not run by itself. {_why(action)}"
        advice = f"Give the user this link. You cannot approve it yourself. {_SEND_AGAIN}"
    elif action.status in ("rejected", "cancelled"):
        outcome = f"It was {action.status}. {_why(action)}{said}"
        advice = f"Tell the user. {_NOT_AROUND}"
    elif action.result or action.status == "executing":
        outcome = "Another connection sent the same transaction, and has taken up its approval."
        advice = "Look at the rows before you send it again."
    else:
        outcome = f"It is {action.status}. {action.error.detail if action.error else ''}"
        advice = "Send it again, or tell the user."
    return ClientError(REFUSED, f"{_NOTHING} {outcome}".strip(), f"{link} {advice}")


def of_error(error: LedgerError, link: str = "") -> ClientError:
    advice = _AFTER_AN_ERROR.get(error.code, "")
    if error.retry_after and not advice:
        advice = f"Try again in {error.retry_after} seconds."
    ends = error.code in ("UNAUTHENTICATED", "NOT_FOUND")
    kind = SessionEnded if ends else ClientError
    return kind(REFUSED, f"{_NOTHING} {error.detail}", f"{link} {advice}".strip())


def in_doubt(run_id: str, link: str) -> SessionEnded:
    return SessionEnded(
        "08007",
        "Safety Ledger: it is not known yet whether this committed.",
        f"{link} Do not send it again until the run '{run_id}' shows what became of it.".strip(),
    )


def _why(action: ActionAnswer) -> str:
    verdict = action.validation
    more = f" {action.held_detail}" if action.held_by not in (None, "level") else ""
    return f"Verdict: {verdict.validation_level}. {verdict.reasoning[:1_500]}{more}"
