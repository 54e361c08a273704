"""Tools that their caller executes. The ledger approves the call, and keeps its record."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

from ....application.ports.resource import Approval, InScope, Keep, Preview, Unknowable
from ....application.ports.rewrite import Marker
from ....domain.effect import Effect
from ....domain.errors import InvalidOperation
from ....domain.facts import Facts
from ....domain.operation import Operation
from ....domain.tool_call import KEY, ToolCall
from ..common.stepwise import CallRehearsal, Rehearsal, StepwiseResource

_DESTROYING = {"delete", "destroy", "drop", "erase", "purge", "remove", "rm", "trash", "wipe"}


class CallerTools(StepwiseResource):
    executor = "caller"

    def __init__(self, handled: Collection[str]) -> None:
        self._handled = handled

    def preview(self, operation: Operation, salt: bytes) -> Preview:
        if not re.fullmatch(r"[\w.:/-]{1,128}", operation.name):
            raise InvalidOperation("A tool's name is up to 128 letters, digits and _ . : / -")
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", operation.name)}
        call = ToolCall(operation.name, operation.params, destructive=bool(words & _DESTROYING))
        handled = operation.name in self._handled
        return Preview(
            call, call.digest(salt), reversibility="compensable" if handled else "irreversible"
        )

    def apply(self, operation: Operation, approval: Approval, attempt: str, keep: Keep) -> Marker:
        _not_ours()

    def undo(self, effect: Effect, attempt: str, receipt: str) -> Marker:
        _not_ours()

    def outcome(self, attempt: str) -> Marker | None:
        raise Unknowable("It was claimed, and no report came in time.")

    @contextmanager
    def rehearsal(self) -> Iterator[Rehearsal]:
        yield CallRehearsal()

    def query(self, params: Mapping[str, Any], in_scope: InScope) -> dict[str, Any]:
        raise InvalidOperation("The ledger cannot read what caller-executed tools act on.")

    def describe(self, in_scope: InScope) -> dict[str, Any]:
        names = sorted(filter(in_scope, self._handled))
        return {
            "operations": {name: {"type": "object"} for name in names},
            "collections": [{"name": name} for name in names],
        }

    def inspect(self, operation: Operation, effect: Effect | None, now: datetime) -> Facts:
        return Facts(noun="calls", targets=(KEY,))


def _not_ours() -> NoReturn:
    raise InvalidOperation("This tool is executed by its caller, and compensated by its handler.")
