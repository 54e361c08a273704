"""What people do about an agent: promote, demote, rate, complain, review, pause and resume."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import uuid4

from ...domain.aggregate import Aggregate, Ref, Stamp
from ...domain.errors import InvalidRequest, InvalidState
from ...domain.oversight.rating import Rating
from ...domain.principal import STAGES, Caller, Principal, Role
from ..access.calls import CallRecorder
from ..common.lookups import full_action_id, load_action
from ..common.retries import retry_on_conflict
from ..limits.demotion import demoted
from ..messages.requests import DeclareFreeze, Unfreeze
from ..ports.clock import Clock
from ..ports.store import Store
from .agent_state import AgentState
from .freezes import Freezes
from .messages import Because, Complain, DeclareModel, Note, Rate, SetStage
from .promotions import Promotions
from .records import AgentRecords, agent_named, standing_of

Change = Callable[[Principal, Stamp, Ref | None], Sequence[Aggregate]]
"""Takes the agent and the caller's message, and returns the aggregates to save."""

_WHO: dict[str, tuple[tuple[Role, ...], str]] = {
    "promote": ((), "promote an agent"),
    "set_stage": (("reviewer",), "set an agent's stage"),
    "rate": (("reviewer",), "rate an agent"),
    "complain": (("reviewer", "auditor"), "complain of an agent"),
    "review": (("reviewer",), "review an agent"),
    "declare_model": (("agent",), "declare an agent's model"),
}


@dataclass(frozen=True)
class Agents:
    store: Store
    clock: Clock
    calls: CallRecorder
    freezes: Freezes
    records: AgentRecords
    promotions: Promotions

    def promote(self, caller: Caller, name: str, request: Note) -> None:
        """Confirm the promotion that the agent has earned."""

        def promote(agent: Principal, stamp: Stamp, message: Ref | None) -> list[Principal]:
            record = self.records.of(agent)
            if record.next_stage is None:
                raise InvalidState(f"'{name}' is {agent.stage}, which is the highest stage.")
            if unmet := [it.detail for it in record.requirements if not it.met]:
                raise InvalidState(
                    f"'{name}' is not yet eligible for {record.next_stage}. {' '.join(unmet)} An "
                    "admin can still set its stage, with a reason."
                )
            agent.move_to(stamp, record.next_stage, "promotion", record.summary, message)
            return [agent]

        self._change(caller, name, "promote", request.message, promote, request.seen)

    def set_stage(self, caller: Caller, name: str, request: SetStage) -> None:
        def set_stage(agent: Principal, stamp: Stamp, reason: Ref | None) -> list[Principal]:
            if STAGES.index(request.stage) > STAGES.index(agent.stage):
                caller.require(to="raise an agent's stage")
            agent.move_to(stamp, request.stage, "set", "A person set the stage.", reason)
            return [agent]

        self._change(caller, name, "set_stage", request.reason, set_stage, request.seen)

    def rate(self, caller: Caller, name: str, request: Rate) -> None:
        def rate(_: Principal, stamp: Stamp, message: Ref | None) -> list[Rating]:
            action_id = self._own_action(caller, name, request.action_id)
            id = f"{action_id}:{caller.name}" if action_id else str(uuid4())
            rating = self.store.load(Rating, id) or Rating(id)
            rating.give(stamp, name, request.score, action_id, message)
            return [rating]

        self._change(caller, name, "rate", request.message, rate, request.seen)
        self.promotions.promote_if_due(name)

    def complain(self, caller: Caller, name: str, request: Complain) -> None:
        def complain(_: Principal, stamp: Stamp, reason: Ref | None) -> list[Aggregate]:
            standing, severe = standing_of(self.store, name), request.severe
            action_id = self._own_action(caller, name, request.action_id)
            standing.complain(stamp, reason or "", action_id, severe=severe)
            detail = f"{caller.name} made a {'severe ' if severe else ''}complaint."
            demotion = demoted(self.store, self.clock, name, "complaint", detail, severe=severe)
            return [standing, *demotion]

        self._change(caller, name, "complain", request.reason, complain, request.seen)

    def review(self, caller: Caller, name: str, request: Note) -> None:
        def review(_: Principal, stamp: Stamp, message: Ref | None) -> list[Aggregate]:
            standing = standing_of(self.store, name)
            standing.review(stamp, message)
            return [standing]

        self._change(caller, name, "review", request.message, review, request.seen)

    def declare_model(self, caller: Caller, name: str, request: DeclareModel) -> None:
        """A change of model demotes the agent, since its record was the old model's."""

        def declare(_: Principal, stamp: Stamp, __: Ref | None) -> list[Aggregate]:
            standing = standing_of(self.store, name)
            if not standing.declare_model(stamp, request.model, request.version):
                return [standing]
            detail = "Its model or version changed."
            demotion = demoted(self.store, self.clock, name, "model_change", detail, severe=True)
            return [standing, *demotion]

        self._change(caller, name, "declare_model", None, declare, None)

    def pause(self, caller: Caller, name: str, request: Because) -> None:
        self.state(caller, name).require(request.seen)
        self.freezes.declare(caller, DeclareFreeze(reason=request.reason, principal=name))

    def resume(self, caller: Caller, name: str, request: Because) -> None:
        (state := self.state(caller, name)).require(request.seen)
        shown = tuple(it.id for it in state.pauses) if request.seen else None
        if shown == ():
            raise InvalidState(f"'{name}' is not paused.")
        self.freezes.lift(caller, Unfreeze(reason=request.reason, principal=name, freeze_ids=shown))

    def state(self, caller: Caller, name: str) -> AgentState:
        agent = agent_named(self.store, name, caller)
        return AgentState(agent, standing_of(self.store, name), self.freezes.pauses_of(name))

    def _change(
        self,
        caller: Caller,
        name: str,
        attempted: str,
        words: str | None,
        act: Change,
        seen: str | None,
    ) -> None:
        def require_as_seen() -> None:
            if seen:
                self.state(caller, name).require(seen)

        def change() -> None:
            agent, contents = agent_named(self.store, name, caller), journal.contents(None)
            require_as_seen()
            noted = contents.note(words) if words else None
            changed = act(agent, self.clock.stamp(caller.name), noted)
            # A complaint or a pause is in another stream, so no version conflict would show it.
            self.store.save(*changed, contents=contents, guard=require_as_seen)

        journal, (roles, purpose) = self.store.journal, _WHO[attempted]
        with self.calls.recording(caller, attempted):
            caller.require(*roles, to=purpose)
            retry_on_conflict(change)

    def _own_action(self, caller: Caller, agent: str, action_id: str | None) -> str | None:
        action_id = action_id and full_action_id(self.store, action_id, caller)
        if action_id is not None and load_action(self.store, action_id).proposed.proposer != agent:
            raise InvalidRequest(f"The action '{action_id}' is not one of '{agent}'.")
        return action_id
