"""A function whose every call is an action: proposed, approved, and then made once."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from ...application.messages.answers import ActionAnswer
from ...domain.errors import InvalidRequest, LedgerError
from ...domain.plain_data import require_plain
from .arguments import Arguments
from .claiming import wait_and_claim, wait_and_claim_async
from .handlers import Handlers
from .reporting import Harmless, report_done, report_raised, run_shielded
from .run import announce, serve_on_rollback

_KEPT: ContextVar[list[Any]] = ContextVar("kept_for_undo")


def keep_for_undo(data: Any) -> None:
    """In a guarded function: give its compensation a copy of this JSON, as `undo_data`."""
    if (kept := _KEPT.get(None)) is None:
        raise RuntimeError("keep_for_undo works only inside a guarded function.")
    try:
        require_plain(data, "The data")
    except LedgerError as error:
        raise TypeError(f"keep_for_undo takes JSON. {error.detail}") from None
    kept[0] = _copy_of(data)


def _copy_of(data: Any) -> Any:
    """Refuse non-JSON values: converting one would make the compensation restore wrong data."""
    if isinstance(data, list | tuple):
        return list(map(_copy_of, data))
    if isinstance(data, dict) and all(isinstance(name, str) for name in data):
        return {name: _copy_of(member) for name, member in data.items()}
    if data is None or isinstance(data, str | int | float):
        return data
    what = "key that is not a string" if isinstance(data, dict) else type(data).__name__
    raise TypeError(f"keep_for_undo takes JSON, which has no {what}. Convert it first.")


class Guarded:
    def __init__(
        self,
        handlers: Handlers,
        function: Callable[..., Any],
        name: str,
        unrecorded: Collection[str],
        harmless: Harmless,
    ) -> None:
        self._handlers, self.client, self.resource = handlers, handlers.client, handlers.resource
        self.function, self.name = function, name
        self.arguments, self._harmless = Arguments(function, name, unrecorded), harmless
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))

    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any], timeout: float | None) -> Any:
        params, local = self.arguments.split(args, kwargs)
        action = self.propose(params)
        announce(self.client, action)
        return self.finish(action, local, timeout)

    async def call_async(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], timeout: float | None
    ) -> Any:
        params, local = self.arguments.split(args, kwargs)
        action = await asyncio.to_thread(self.propose, params)
        announce(self.client, action)
        return await self.finish_async(action, local, timeout)

    def propose(self, params: Mapping[str, Any], **more: Any) -> ActionAnswer:
        self._handlers.prepare(self.name)
        return self.client.propose(self.resource, self.name, params, **more)

    def finish(self, action: ActionAnswer, local: Mapping[str, Any], timeout: float | None) -> Any:
        """If the call has been made already, this returns its result as it was recorded."""
        action = wait_and_claim(self.client, action, self._check(action, local), timeout)
        if action.result:
            return action.result.output
        token = _KEPT.set(kept := [None])
        try:
            result = self._start(action, local)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(f"'{self.name}' returned a coroutine. Guard an `async def`.")
        except BaseException as error:
            report_raised(self.client, action.id, error, self._harmless)
            raise
        finally:
            _KEPT.reset(token)
        report_done(self.client, action.id, result, kept[0])
        return result

    async def finish_async(
        self, action: ActionAnswer, local: Mapping[str, Any], timeout: float | None
    ) -> Any:
        action = await wait_and_claim_async(
            self.client, action, self._check(action, local), timeout
        )
        if action.result:
            return action.result.output
        token = _KEPT.set(kept := [None])
        try:
            result = await self._start(action, local)
        except BaseException as error:
            await run_shielded(report_raised, self.client, action.id, error, self._harmless)
            raise
        finally:
            _KEPT.reset(token)
        await run_shielded(report_done, self.client, action.id, result, kept[0])
        return result

    def _check(self, action: ActionAnswer, local: Mapping[str, Any]) -> Callable[..., object]:
        # Another tool's approval must never start this function.
        if (action.resource, action.operation) != (self.resource, self.name):
            raise InvalidRequest(f"Action {action.id} is not a call of '{self.name}'.")
        serve_on_rollback(self._handlers)
        return partial(self.arguments.joined, local=local)

    def _start(self, action: ActionAnswer, local: Mapping[str, Any]) -> Any:
        bound = self.arguments.joined(action.params or {}, local)
        return self.function(*bound.args, **bound.kwargs)
