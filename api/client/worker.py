"""Serves compensations: takes each one that a rollback asks for, makes it once, and reports."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable
from typing import Any, Self

from ...application.tools.messages import CompensationRequest
from ...domain.errors import InvalidState, LedgerError, Unauthenticated
from .errors import NothingChanged
from .handlers import Handler, Handlers
from .reporting import NOT_KEPT, report_done, report_raised, run_shielded

log = logging.getLogger("safety_ledger")

SHORTEST_PAUSE_SECONDS = 0.05
"""A rollback asks for one compensation at a time, so the next is likely to follow at once."""
LONGEST_PAUSE_SECONDS = 1.0


class _Unreported(CompensationRequest):
    """Raises for `result` and `undo_data`, since a compensation would restore None as real data."""

    def __getattribute__(self, name: str) -> Any:
        if name in ("result", "undo_data"):
            raise LookupError(f"A person settled this call, so it has no {name}. Undo it by hand.")
        return super().__getattribute__(name)


def _as_known(request: CompensationRequest) -> CompensationRequest:
    if request.undo_data == NOT_KEPT:
        raise NothingChanged("The ledger could not keep its undo data. Undo it by hand.")
    return request if request.reported else _Unreported(**request.model_dump())


class Worker:
    def __init__(self, handlers: Handlers, *, register: bool = True) -> None:
        """Use `Toolbox.worker` to get one."""
        self._handlers, self._client = handlers, handlers.client
        self._registers, self._stop = register, threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def serve(self) -> None:
        """Until `stop` is called, or the token is refused."""
        self._register()
        self._repeat()

    def stop(self) -> None:
        """A compensation that has begun is finished first."""
        self._stop.set()
        if self._thread:
            self._thread.join()

    def serve_waiting(self) -> int:
        """Make the compensations that are asked for now, and return how many there were."""
        served = 0
        for waiting in list(self._client.compensations(self._handlers.resource)):
            if waiting.tool in self._handlers.by_tool and not self._stop.is_set():
                try:
                    request = self._client.claim_compensation(waiting.action_id)
                except InvalidState:
                    continue  # Another worker has it.
                self._compensate(request, self._handlers.by_tool[request.tool])
                served += 1
        return served

    def __enter__(self) -> Self:
        self._register()
        self._stop.clear()
        if self._handlers.by_tool:
            self._thread = threading.Thread(target=self._repeat, name="compensations", daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        """Async compensations then run on this loop, where their connections live."""
        self._loop = asyncio.get_running_loop()
        return await asyncio.to_thread(self.__enter__) if self._registers else self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await run_shielded(self.stop)

    def _register(self) -> None:
        if self._registers:
            self._handlers.register()

    def _repeat(self) -> None:
        pause, last_code = SHORTEST_PAUSE_SECONDS, None
        while not self._stop.wait(pause):
            pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)
            try:
                if self.serve_waiting():
                    pause = SHORTEST_PAUSE_SECONDS
                last_code = None
            except Unauthenticated:
                raise
            except LedgerError as error:
                if error.code != last_code:
                    log.warning("Compensations cannot be served for now: %s", error)
                last_code = error.code

    def _compensate(self, request: CompensationRequest, handler: Handler) -> None:
        try:
            if inspect.isawaitable(started := handler.compensate(_as_known(request))):
                self._await(started)
        except BaseException as error:
            report_raised(self._client, request.action_id, error, handler.harmless)
            log.error("The compensation of '%s' raised.", request.tool, exc_info=error)
            if not isinstance(error, Exception):
                raise
        else:
            report_done(self._client, request.action_id)

    def _await(self, started: Awaitable[Any]) -> None:
        async def finish() -> None:
            await started

        if self._loop is None:
            asyncio.run(finish())
        else:
            asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
