"""The log as server-sent events. An event's ID is its position, so resuming leaves no gap."""

import signal
from collections.abc import AsyncIterator
from itertools import count

import anyio

from ...application.messages.answers import EventAnswer
from ...application.ports.store import EventFilter
from ...domain.errors import LedgerError, StoreUnavailable
from .calls import Call
from .lanes import FOR_WAITS

POLL_SECONDS = 0.25
POLLS_A_HEARTBEAT = 40


async def messages(
    call: Call, token: str | None, where: EventFilter, after: int, *, follow: bool
) -> AsyncIterator[str]:
    def news(after: int) -> tuple[list[EventAnswer], int]:
        # A stream can outlast its token, or a grant.
        caller = call.ledger.principals.authenticate(token) if token else call.caller
        return call.ledger.history.news(caller, where, after)

    # An ID with no data fires no event in the client, but sets where it resumes from.
    yield f"retry: 1000\nid: {after}\n\n"
    for poll in count(1):
        try:
            events, reached = await FOR_WAITS.run(news, after)
        except StoreUnavailable:
            if not follow:
                raise
            events, reached = [], after
        except LedgerError:
            return  # The reader connects again, and is told why.
        if events:
            yield "".join(f"id: {it.position}\ndata: {it.model_dump_json()}\n\n" for it in events)
        elif poll % POLLS_A_HEARTBEAT == 0:
            yield f"id: {reached}\n\n"
        if _server_is_stopping() or (reached == after and not follow):
            return
        if reached == after or (follow and not events):
            await anyio.sleep(POLL_SECONDS)
        after = reached


def _server_is_stopping() -> bool:
    """Ask uvicorn's signal handler: lifespan shutdown comes only after open responses end."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))
