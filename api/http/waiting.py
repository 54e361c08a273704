"""A long poll for a decision. While it waits, a request holds no thread."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request

from ...application.messages.answers import ActionAnswer
from ..client.waiting import is_waiting
from .action_watcher import ActionWatcher
from .calls import ActionId, Get
from .lanes import FOR_WAITS
from .routing import router_for

router = router_for("actions")


@router.get("/actions/{id}/wait")
async def wait_for_decision(
    call: Get,
    request: Request,
    id: ActionId,
    seconds: Annotated[float, Query(ge=0, le=60)] = 20,
    for_override: Annotated[bool, Query(description="Also wait while it is blocked.")] = False,
) -> ActionAnswer:
    """The action once it is decided and has run, or as it stands after `seconds`."""
    watch: ActionWatcher = request.app.state.watch
    loop = asyncio.get_running_loop()
    ends_at = loop.time() + seconds
    async with watch.on(id) as news:
        gone = asyncio.create_task(_on_disconnect(request, news))
        try:
            while True:
                news.clear()
                action = await FOR_WAITS.run(call.ledger.actions.action, call.caller, id)
                over = gone.done() or loop.time() >= ends_at
                if over or not is_waiting(action, for_override=for_override):
                    return action
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), ends_at - loop.time())
        finally:
            gone.cancel()


async def _on_disconnect(request: Request, news: asyncio.Event) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    news.set()
