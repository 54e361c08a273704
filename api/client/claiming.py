"""Waits for the approval of a caller-executed tool's call, and claims the right to make it."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...application.messages.answers import ActionAnswer
from ...domain.errors import InvalidOperation, InvalidState
from .errors import error_about
from .reporting import as_message
from .waiting import is_due

if TYPE_CHECKING:
    from .client import Client

Check = Callable[[dict[str, Any]], object]
"""Raises `InvalidOperation` for arguments that the tool cannot take."""


def wait_and_claim(
    client: "Client", action: ActionAnswer, check: Check, timeout: float | None
) -> ActionAnswer:
    """The action, `executing` if the call is now ours to make, or `executed` if it has been made.

    Its `params` are what was approved, which after an edit is not what was proposed.
    """
    left = _countdown(timeout)
    while True:
        action = action if action.status == "approved" else client.wait(action, left())
        if taken := _claim(client, action, check):
            return taken
        action = client.action(action.id)


async def wait_and_claim_async(
    client: "Client", action: ActionAnswer, check: Check, timeout: float | None
) -> ActionAnswer:
    left = _countdown(timeout)
    while True:
        action = action if action.status == "approved" else await client.wait_async(action, left())
        if taken := await asyncio.to_thread(_claim, client, action, check):
            return taken
        action = await asyncio.to_thread(client.action, action.id)


def _claim(client: "Client", action: ActionAnswer, check: Check) -> ActionAnswer | None:
    """None if another process claimed the action first, or if it needs approval again."""
    if action.status == "executed":
        return action
    if action.status != "approved" or not is_due(action):
        raise error_about(action, client.link(action))
    try:
        if action.params is None:
            raise InvalidOperation("Its arguments are no longer in the journal.")
        check(action.params)
    except InvalidOperation as error:
        error.action = client.cancel(action.id, as_message(error.detail))
        raise
    try:
        claimed = client.claim(action.id)
    except InvalidState:
        if client.action(action.id).status == "approved":
            raise
        return None
    return claimed if claimed.status == "executing" else None


def _countdown(timeout: float | None) -> Callable[[], float | None]:
    started = time.monotonic()
    return lambda: None if timeout is None else max(0, timeout - (time.monotonic() - started))
