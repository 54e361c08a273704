"""The decorator: makes functions the guarded tools of one `caller://` resource."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from ...application.messages.answers import ActionAnswer
from ...domain.errors import InvalidRequest
from .guarded import Guarded
from .handlers import Compensate, Handler, Handlers
from .reporting import Harmless
from .worker import Worker

if TYPE_CHECKING:
    from .client import Client

F = TypeVar("F", bound=Callable[..., Any])


class Toolbox:
    def __init__(self, client: "Client", resource: str) -> None:
        """Nothing is sent until a tool is called, so a module can make one as it is imported."""
        self.client, self.resource = client, resource
        self._tools: dict[str, Guarded] = {}
        self._handlers = Handlers(client, resource)

    @overload
    def guard(self, function: F, /) -> F: ...

    @overload
    def guard(
        self,
        /,
        *,
        name: str | None = None,
        compensate: Compensate | None = None,
        timeout: float | None = None,
        nothing_changed: Harmless = (),
        unrecorded: Collection[str] = (),
    ) -> Callable[[F], F]: ...

    def guard(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        compensate: Compensate | None = None,
        timeout: float | None = None,
        nothing_changed: Harmless = (),
        unrecorded: Collection[str] = (),
    ) -> F | Callable[[F], F]:
        """Each call is proposed, waits up to `timeout` seconds for approval, and is made once.

        `nothing_changed` lists the exceptions that the function and its compensation raise only
        before doing anything. `unrecorded` names parameters, such as a connection, that the
        ledger and the reviewer are not to see.
        """
        harmless = nothing_changed if isinstance(nothing_changed, tuple) else (nothing_changed,)
        hidden = [unrecorded] if isinstance(unrecorded, str) else unrecorded

        def decorate(function: F) -> F:
            tool = Guarded(self._handlers, function, name or function.__name__, hidden, harmless)
            if any(map(_is_generator, (function, compensate))):
                raise TypeError(
                    f"'{tool.name}' or its compensation is a generator, whose work would follow "
                    "its report."
                )
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"There is already a tool '{tool.name}'. Give this one a `name`.")
            if compensate:
                self._handlers.by_tool[tool.name] = Handler(compensate, harmless)

            def call(*args: Any, **kwargs: Any) -> Any:
                return tool.call(args, kwargs, timeout)

            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return await tool.call_async(args, kwargs, timeout)

            guarded: Any = wraps(function)(call_async if tool.is_async else call)
            guarded.guarded = tool
            return cast(F, guarded)

        return decorate if function is None else decorate(function)

    def resume(
        self,
        action: ActionAnswer | str,
        *,
        timeout: float | None = None,
        unrecorded: Mapping[str, Any] | None = None,
    ) -> Any:
        """Continue a call that was `Held`, in this process or another. It still runs once."""
        tool, action = self._tool_for(action)
        local = tool.arguments.local(unrecorded or {})
        if tool.is_async:
            return asyncio.run(tool.finish_async(action, local, timeout))
        return tool.finish(action, local, timeout)

    async def resume_async(
        self,
        action: ActionAnswer | str,
        *,
        timeout: float | None = None,
        unrecorded: Mapping[str, Any] | None = None,
    ) -> Any:
        tool, action = await asyncio.to_thread(self._tool_for, action)
        local = tool.arguments.local(unrecorded or {})
        if tool.is_async:
            return await tool.finish_async(action, local, timeout)
        return await asyncio.to_thread(tool.finish, action, local, timeout)

    def worker(self) -> Worker:
        """Serves the compensations: in the background in a `with` block, or with `serve()`."""
        return Worker(self._handlers)

    def _tool_for(self, action: ActionAnswer | str) -> tuple[Guarded, ActionAnswer]:
        action = self.client.action(action if isinstance(action, str) else action.id)
        if action.operation not in self._tools:
            raise InvalidRequest(f"This toolbox has no tool '{action.operation}'.")
        return self._tools[action.operation], action


def _is_generator(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
