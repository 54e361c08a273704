"""Tools that the ledger calls over HTTP. They are compensable or irreversible, and never exact."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ....application.ports.resource import (
    Approval,
    CallLog,
    InScope,
    Keep,
    Preview,
    UndoConflict,
    Unknowable,
)
from ....application.ports.rewrite import UNDONE, UNVERIFIED, Marker
from ....domain.effect import Effect
from ....domain.errors import Forbidden, InvalidOperation, LedgerError, StalePreview
from ....domain.facts import Facts
from ....domain.merge import Conflict
from ....domain.operation import Operation, Params
from ....domain.tool_call import KEY, ToolCall
from ...settings.tools import HttpTool
from ..common.stepwise import CallRehearsal, Rehearsal, StepwiseResource
from . import states
from .arguments import validate
from .rendering import Rendered, has_value, render
from .sending import Sender


class ReadState(Params):
    """The state that a call with these arguments would change."""

    tool: str
    arguments: dict[str, Any] = {}  # noqa: RUF012


class HttpTools(StepwiseResource):
    def __init__(self, tools: Mapping[str, HttpTool], calls: CallLog) -> None:
        self._tools, self._calls, self._sender = tools, calls, Sender()

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        tool, call, _ = self._prepare(operation)
        digest = call.digest(salt, tool.model_dump())
        return Preview(
            call,
            digest,
            reversibility="compensable" if _has_inverse(tool, call) else "irreversible",
        )

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        tool, call, request = self._prepare(operation)
        if call.digest(approval.salt, tool.model_dump()) != approval.digest:
            raise StalePreview("The state, or the tool's declaration, has changed.")
        keep(call)
        # The digest is the same on every attempt at one action, and differs between actions.
        with self._calling(attempt, approval.digest):
            result = self._sender.change(request, approval.digest, tool.timeout_seconds)
        done = replace(call, result=result, layout={"key": approval.digest})
        # The call is done even if this read fails. Undo then says that it cannot check.
        with suppress(LedgerError):
            after = self._state(tool, call.arguments)
            done = replace(done, after=after, layout={**done.layout, "read": True})
        try:
            return self._finished(attempt, keep(done))
        except LedgerError as error:
            raise Unknowable(
                f"The service acted, but that could not be recorded. {error}"
            ) from error

    def outcome(self, attempt: str) -> Marker | None:
        return self._calls.outcome(attempt)

    @contextmanager
    def rehearsal(self) -> Iterator[Rehearsal]:
        yield _Rehearsal(self)

    def undo(self, effect: Effect, attempt: str, receipt: str) -> Marker:
        call = ToolCall.of(effect)
        tool, request = self.compensation(call, {})
        key = f"undo-{call.layout.get('key') or attempt}"
        with self._calling(attempt, f"undo {attempt}"):
            self._sender.change(request, key, tool.timeout_seconds)
        try:
            if tool.before and (why := states.not_back(call, self._state(tool, call.arguments))):
                raise Unknowable(f"The service accepted the compensation, but {why}")
            return self._finished(attempt, UNDONE if tool.before else UNVERIFIED)
        except LedgerError as error:
            raise Unknowable(f"The compensation was sent, but not checked. {error}") from error

    def compensation(self, call: ToolCall, imagined: dict[str, Any]) -> tuple[HttpTool, Rendered]:
        """Check that a call can be undone. `imagined` holds the states that earlier undos leave."""
        tool = self._tools.get(call.tool)
        if tool is None or tool.compensate is None:
            raise _conflict(call, f"The settings no longer say how to compensate '{call.tool}'.")
        for name in sorted(tool.compensate.names()):
            # Sent without it, a request could mean something else, such as "delete them all".
            if name.partition(".")[0] in ("before", "result") and not has_value(
                name, _values(call)
            ):
                raise _conflict(
                    call, f"Compensating '{call.tool}' needs {name}, which is not known."
                )
        try:
            request = render(tool.compensate, _values(call))
        except InvalidOperation as error:
            raise _conflict(call, f"'{call.tool}' cannot be compensated. {error.detail}") from None
        if tool.before is None:
            return tool, request
        if not call.layout.get("read"):
            raise _conflict(
                call, "The state that it left is not known, so later work cannot be told from it."
            )
        url = render(tool.before, call.arguments).url
        now = imagined[url] if url in imagined else self._state(tool, call.arguments)
        if conflict := states.later_work(call, now, tool.fields_sent_back):
            raise UndoConflict([conflict])
        imagined[url] = states.undone(call, now)
        return tool, request

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        read = Operation("query", dict(params)).typed(ReadState)
        if not in_scope(read.tool):
            raise Forbidden(f"'{read.tool[:80]}' is outside the scope of your grants.")
        tool = self._tool(read.tool)
        if tool.before is None:
            raise InvalidOperation(f"'{read.tool}' declares no request that reads its state.")
        validate(read.tool, {**tool.schema_of_arguments, "required": []}, read.arguments)
        return {
            "columns": ["state"],
            "rows": [[self._state(tool, read.arguments)]],
            "truncated": False,
        }

    def describe(self, in_scope: InScope) -> dict[str, Any]:
        tools = {name: tool for name, tool in self._tools.items() if in_scope(name)}
        return {
            "operations": {
                n: {"description": t.description, **t.schema_of_arguments} for n, t in tools.items()
            },
            "query": ReadState.model_json_schema(),
            "collections": [{"name": name} for name in tools],
        }

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        return Facts(noun="calls", targets=(KEY,))

    def diagnose(self, fix: bool = False) -> list[str]:
        return [] if self._tools else ["The settings declare no tools for it."]

    def close(self) -> None:
        self._sender.close()

    def _tool(self, name: str) -> HttpTool:
        if name not in self._tools:
            raise InvalidOperation(
                f"There is no tool '{name[:80]}'. Describe the resource to list them."
            )
        return self._tools[name]

    def _prepare(self, operation: Operation) -> tuple[HttpTool, ToolCall, Rendered]:
        tool, arguments = self._tool(operation.name), operation.params
        validate(operation.name, tool.schema_of_arguments, arguments)
        call = ToolCall(
            operation.name, arguments, tool.is_destructive, self._state(tool, arguments)
        )
        unplaced = {name: v for name, v in arguments.items() if name not in tool.request.names()}
        request = render(tool.request, _values(call), unplaced if tool.sends_the_rest else None)
        return tool, call, request

    def _state(self, tool: HttpTool, arguments: Mapping[str, Any]) -> Any:
        if tool.before is None:
            return None
        return states.without(
            self._sender.read(render(tool.before, arguments), tool.timeout_seconds), tool.ignore
        )

    @contextmanager
    def _calling(self, attempt: str, subject: str) -> Iterator[None]:
        self._calls.begin(attempt, subject)
        try:
            yield
        except LedgerError:
            self._calls.finish(attempt, None)
            raise

    def _finished(self, attempt: str, receipt: str) -> Marker:
        marker = self._calls.finish(attempt, receipt)
        if marker is None:
            raise Unknowable("The call's marker could not be written.")
        return marker


@dataclass(frozen=True)
class _Rehearsal(CallRehearsal):
    tools: HttpTools
    imagined: dict[str, Any] = field(default_factory=dict)

    def check(self, effect: Effect) -> None:
        self.tools.compensation(ToolCall.of(effect), self.imagined)


def _values(call: ToolCall) -> dict[str, Any]:
    return {**call.arguments, "before": call.before, "result": call.result}


def _has_inverse(tool: HttpTool, call: ToolCall) -> bool:
    """Whether the compensation has all that it needs, but for the call's own result."""
    if tool.compensate is None:
        return False
    needed = {name for name in tool.compensate.names() if name.partition(".")[0] == "before"}
    return all(has_value(name, _values(call)) for name in needed)


def _conflict(call: ToolCall, reason: str) -> UndoConflict:
    return UndoConflict([Conflict(call.tool, KEY, reason)])
