"""Proposes from inside a graph, and interrupts it while a person decides.

LangGraph runs a node again from its start whenever it resumes or replays. So each proposal has an
idempotency key that comes out the same every time, and a second pass finds the first's action.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.config import get_config
from langgraph.types import interrupt
from pydantic_core import to_jsonable_python

from ...application.messages.answers import ActionAnswer
from ...domain.errors import IdempotencyMismatch, InvalidSettings
from ..client.client import Client
from ..client.waiting import is_due, is_waiting

EXECUTION_SECONDS = 60
"""An execution that takes longer than this interrupts the graph too."""

# The tool calls of one message run in threads that share one count of interrupts.
_INTERRUPTING = threading.Lock()


def propose(
    client: Client,
    resource: str,
    operation: str,
    params: Mapping[str, Any],
    *,
    key: str,
    **more: Any,
) -> ActionAnswer:
    """For a node of your own. It returns the action once it is decided, whichever way.

    Within a thread, `key` names one action. To do something again on purpose, as in a loop, put
    the round in the key. The same key with another change raises `IdempotencyMismatch`.
    """
    first = once(lambda **where: client.propose(resource, operation, params, **where, **more), key)
    asked = (resource, operation, to_jsonable_python(dict(params)))
    if first.params is not None and (first.resource, first.operation, first.params) != asked:
        # A node that reads before it proposes sees its own change on the second pass.
        raise IdempotencyMismatch(
            f"In this thread the key '{key}' names another change, so this one was not proposed. "
            "Work the parameters out in an earlier node or, for a new change, use a new key.",
            action=first,
        )
    return decided(client, first)


def once(submit: Callable[..., ActionAnswer], identity: object) -> ActionAnswer:
    thread = get_config().get("configurable", {}).get("thread_id")
    if thread is None:
        raise InvalidSettings(
            "The thread is the ledger's run, so compile the graph with a checkpointer and invoke "
            'it with {"configurable": {"thread_id": ...}}.'
        )
    spelt = json.dumps([str(thread), identity], sort_keys=True)
    try:
        return submit(
            run_id=str(thread), idempotency_key=hashlib.sha256(spelt.encode()).hexdigest()
        )
    except IdempotencyMismatch as error:
        # Other fields can differ, as when a replayed model words its reason differently.
        if isinstance(error.action, ActionAnswer):
            return error.action
        raise


def decided(client: Client, action: ActionAnswer) -> ActionAnswer:
    """The value that resumes the graph is ignored. Only the ledger says what was decided."""
    while True:
        action = client.wait(action, 0)
        if action.status != "pending" and is_waiting(action):
            action = client.wait(action, EXECUTION_SECONDS)
        ours_later = action.status == "approved" and action.executor == "caller"
        if not is_waiting(action) and not (ours_later and not is_due(action)):
            return action
        with _INTERRUPTING:
            interrupt(
                {
                    "action_id": action.id,
                    "run_id": action.run_id,
                    "link": client.link(action),
                    "action": action.model_dump(mode="json"),
                }
            )
