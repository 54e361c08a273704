"""Wakes the requests that are waiting on an action.

One thread follows the log for all of them, and only while there are any. It reads the store, so
it sees a decision whichever server or command made it.
"""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress

from ...application.ports.store import EventFilter, Views, Window
from .lanes import FOR_WAITS

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.1
EVENTS_AT_ONCE = 2_000


class ActionWatcher:
    def __init__(self, views: Views) -> None:
        self._views, self._lock = views, threading.Lock()
        self._waiters: dict[Callable[[], None], str] = {}
        self._following = False

    @asynccontextmanager
    async def on(self, action_id: str) -> AsyncIterator[asyncio.Event]:
        """The event is set whenever the action may have changed since this was entered."""
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # Its loop has closed.
                loop.call_soon_threadsafe(news.set)

        position = await FOR_WAITS.run(self._head)
        try:
            self._join(wake, action_id, position)
            yield news
        finally:
            with self._lock:
                self._waiters.pop(wake, None)

    def _join(self, wake: Callable[[], None], action_id: str, position: int) -> None:
        with self._lock:
            self._waiters[wake] = action_id
            if not self._following:
                threading.Thread(target=self._follow, args=(position,), daemon=True).start()
                self._following = True

    def _follow(self, position: int) -> None:
        while True:
            time.sleep(PAUSE_SECONDS)
            with self._lock:
                if not self._waiters:
                    self._following = False
                    return
            try:
                position, changed = self._changes_after(position)
            except Exception as error:
                log.warning("The log could not be followed: %s", type(error).__name__)
                changed = None  # Wake every waiter, so that each gets the store's error.
            with self._lock:
                due = [w for w, id in self._waiters.items() if changed is None or id in changed]
            for wake in due:
                wake()

    def _changes_after(self, position: int) -> tuple[int, Collection[str | None] | None]:
        """The new position and the changed actions' IDs, or None for all if too far behind."""
        events = self._views.events(EventFilter(), Window(position, EVENTS_AT_ONCE))
        if len(events) == EVENTS_AT_ONCE:
            return self._head(), None
        return (events[-1].position if events else position), {it.action_id for it in events}

    def _head(self) -> int:
        last = self._views.events(EventFilter(), Window(None, 1, newest_first=True))
        return last[0].position if last else 0
