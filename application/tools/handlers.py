"""Handlers: principals that have said they can compensate a caller-executed tool."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol
from uuid import uuid4

from ...domain.action import Action
from ...domain.errors import ContentsUnavailable, Forbidden, InvalidRequest, InvalidState
from ...domain.principal import Caller
from ...domain.registration import Registration
from ...domain.tool_call import ToolCall
from ..access.calls import CallRecorder
from ..common.lookups import load_action
from ..common.retries import retry_on_conflict
from ..ports.clock import Clock
from ..ports.store import Store
from ..resources.registry import Registry
from .messages import CompensationRequest, Handles


class CompensationQueue(Protocol):
    def awaiting_handler(self, resource: str) -> list[str]:
        """Action IDs, oldest request first."""


@dataclass(frozen=True)
class Handlers:
    store: Store
    clock: Clock
    calls: CallRecorder
    registry: Registry
    queue: CompensationQueue

    def register(self, caller: Caller, resource: str, request: Handles) -> None:
        """From now on these tools are `compensable`, and no longer `irreversible`."""

        def register() -> None:
            registration = self.store.load(Registration, resource) or Registration(resource)
            registration.register_handler(self.clock.stamp(caller.name), request.tools)
            self.store.save(registration)

        with self.calls.recording(caller, "register_handler") as subject:
            caller.require("agent", "reviewer", to="handle compensations")
            for tool in request.tools:
                self._require_granted(caller, resource, tool)
            if self.registry.resource(resource).executor != "caller":
                raise InvalidRequest(f"The ledger undoes actions on '{resource}' itself.")
            subject.resource = resource
            retry_on_conflict(register)

    def waiting(self, caller: Caller, resource: str) -> list[CompensationRequest]:
        self.registry.registered(resource)
        requests = []
        for action in map(partial(load_action, self.store), self.queue.awaiting_handler(resource)):
            try:
                self._require_handler(caller, action)
                requests.append(self.request_for(action))
            except (Forbidden, ContentsUnavailable):
                continue  # It is another handler's, or its run has been purged.
        return requests

    def claim(self, caller: Caller, action_id: str) -> Action:
        """Only one handler's claim succeeds. That handler then reports the outcome."""

        def claim() -> Action:
            action = load_action(self.store, action_id)
            self._require_handler(caller, action)
            if not subject.set_action(action).awaits_handler:
                raise InvalidState("No rollback is waiting for this action to be compensated.")
            action.start_compensation(self.clock.stamp(caller.name), f"caller.{uuid4().hex}")
            self.store.save(action)
            return action

        with self.calls.recording(caller, "claim_compensation") as subject:
            return retry_on_conflict(claim)

    def request_for(self, action: Action) -> CompensationRequest:
        if action.executed is None:
            raise InvalidState("This action has not executed.")
        call = ToolCall.of(self.store.journal.read_effect(action.executed.effect))
        return CompensationRequest(
            action_id=action.id,
            run_id=action.run_id,
            tool=call.tool,
            arguments=call.arguments,
            result=call.result,
            undo_data=call.undo_data,
            reported=action.executed.actor == action.proposed.proposer,
        )

    def _require_handler(self, caller: Caller, action: Action) -> None:
        it = action.proposed
        binding = self.registry.registered(it.resource)
        current = binding.generation == it.resource_generation
        if not current or (it.operation, caller.name) not in binding.handlers:
            raise Forbidden("You are not registered as a handler for this action's tool.")
        self._require_granted(caller, it.resource, it.operation)

    def _require_granted(self, caller: Caller, resource: str, tool: str) -> None:
        if not caller.access(resource, self.clock.now()).covers("write", tool):
            raise Forbidden(f"Handling '{tool}' needs a grant to write it on '{resource[:80]}'.")
