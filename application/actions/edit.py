"""Replaces a waiting action with a linked one: other parameters, fewer items or an alternative.

The new action keeps the proposer, the run and the proposer's grants, and is checked afresh.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from ...domain.action import WAITING, Action
from ...domain.errors import Forbidden, InvalidRequest, InvalidState
from ...domain.facts import Facts
from ...domain.operation import Operation
from ...domain.principal import Caller
from ...domain.rules.policy import Policy
from ...domain.secret_values import HIDDEN
from ...domain.verdict import Verdict
from ..access.calls import CallRecorder
from ..access.idempotency import IdempotencyKey
from ..common.lookups import load_action, load_caller
from ..messages.requests import Edit
from ..ports.clock import Clock
from ..ports.store import Store
from ..resources.registry import Registry
from .deferred_deletes import DeferredDeletes
from .draft import Draft
from .intent import DeferredDelete, Intent, Terms
from .propose import Proposals
from .rechecks import Rechecks
from .seen_state import require_as_seen


@dataclass(frozen=True)
class _Replacement:
    operation: Operation
    deferred_delete: DeferredDelete | None = None
    not_before: datetime | None = None


@dataclass(frozen=True)
class Edits:
    store: Store
    clock: Clock
    policy: Policy
    calls: CallRecorder
    registry: Registry
    proposals: Proposals
    deferred_deletes: DeferredDeletes
    rechecks: Rechecks

    def edit(self, caller: Caller, action_id: str, request: Edit, key: str | None = None) -> Action:
        keyed = IdempotencyKey.of(caller, key, f"edit {action_id}", request)
        with self.calls.recording(caller, "edit") as subject:
            action = subject.set_action(load_action(self.store, action_id, caller))
            subject.request = request.model_dump(mode="json")
            caller.require("agent", "reviewer", to="edit an action")
            if keyed and (repeat := self.proposals.find_repeat(keyed.action_id, keyed.fingerprint)):
                return repeat
            if action.status not in WAITING:
                raise InvalidState(f"This action is {action.status}, so it cannot be edited.")
            first = Intent.of(action, self.store.journal)
            if first.via_gateway:
                raise InvalidState(
                    "This came through the gateway, and its client has been given its rows, so it "
                    "cannot be edited. Reject it, with a message that says what to change."
                )
            require_as_seen(action, request.seen, caller)
            self._require_may_rewrite(caller, action, request)
            new = self._replacement(action, first, request)
            terms = self._terms(caller, action, first, request)
            draft = Draft(
                id=keyed.action_id if keyed else str(uuid4()),
                run_id=action.run_id,
                proposer=load_caller(self.store, action.proposed.proposer),
                actor=caller.name,
                resource=action.proposed.resource,
                intent=Intent(
                    operation_name=new.operation.name,
                    params=new.operation.params,
                    reason=first.reason,
                    confidence=first.confidence,
                    fingerprint=keyed.fingerprint if keyed else None,
                    sequel=new.deferred_delete,
                    terms=terms,
                ),
                execute=action.proposed.execute,
                not_before=request.not_before or new.not_before or action.proposed.not_before,
                replaces=action.id,
                follows=action.proposed.follows,
                excluded=frozenset(map(str, request.exclude or ())),
            )
            return self.deferred_deletes.propose_for(self.proposals.submit(draft))

    def _require_may_rewrite(self, caller: Caller, action: Action, request: Edit) -> None:
        """New parameters run under the proposer's grants, which may be wider than the editor's."""
        if request.params is None:
            return
        it, text = action.proposed, str(request.params)
        if HIDDEN in text and HIDDEN not in str(Intent.of(action, self.store.journal).params):
            raise InvalidRequest(f"'{HIDDEN}' stands for a hidden value. Write the value itself.")
        grants = load_caller(self.store, it.proposer).access(it.resource, self.clock.now()).grants
        if not caller.oversees_all_of(
            g.model_copy(update={"resource": it.resource}) for g in grants
        ):
            raise Forbidden(
                f"'{it.proposer}' can reach more of '{it.resource}' than you, so you cannot "
                "rewrite its proposal. Leave items out, take an alternative, or reject it."
            )

    def _terms(self, caller: Caller, action: Action, first: Intent, request: Edit) -> Terms:
        """What a person was not shown does not run, even if its proposer needs nobody."""
        if request.params is not None:
            is_unseen = request.seen is not None
        else:  # With no preview to take the items from, they are looked up again.
            must_check = request.seen is not None or action.preview is None
            is_unseen = must_check and self.rechecks.has_moved(action, first)
        if not is_unseen or caller.is_agent:
            return first.terms
        return first.terms.model_copy(update={"needs_person": True, "edited": True})

    def _replacement(self, action: Action, first: Intent, request: Edit) -> _Replacement:
        resource = self.registry.resource_of(action)
        if request.params is not None:
            return _Replacement(Operation(first.operation_name, request.params))
        if request.alternative is not None:
            return self._alternative(action, first.operation, request.alternative)
        facts, excluded = self._facts(action, first.operation), set(map(str, request.exclude or ()))
        if request.seen and action.times_stale:  # An earlier preview may have had some of them.
            excluded &= set(facts.targets)
        kept = _without(facts, excluded)
        if deferred := first.sequel:  # What is not archived must not be deleted later either.
            later = resource.narrow(Operation(deferred.operation_name, deferred.params), kept)
            deferred = DeferredDelete.of(later, deferred.after)
        return _Replacement(resource.narrow(first.operation, kept), deferred)

    def _alternative(self, action: Action, operation: Operation, name: str) -> _Replacement:
        verdict = Verdict.model_validate(self.store.journal.read(action.validated.verdict))
        offered = {alternative.action: alternative for alternative in verdict.alternatives}
        if name not in offered:
            choice = f"Take one of: {', '.join(offered)}." if offered else "It offers none."
            raise InvalidRequest(f"This action's verdict has no alternative '{name}'. {choice}")
        resource, now = self.registry.resource_of(action), self.clock.now()
        if name == "schedule":
            return _Replacement(
                operation, not_before=now + timedelta(hours=self.policy.delay_hours)
            )
        if name == "only_safe":
            return _Replacement(resource.narrow(operation, offered[name].safe_entity_ids))
        targets = () if name == "rename" else self._facts(action, operation).targets
        gentler = resource.soften(operation, targets, now)
        if name != "soft_delete":
            return _Replacement(gentler)
        # By key alone: the first filter may no longer match a row once it is archived.
        keyed = gentler.params.keys() == {"table", "ids"}
        later = (
            Operation("delete", gentler.params) if keyed else resource.narrow(operation, targets)
        )
        after = timedelta(days=self.policy.recovery_days)
        return _Replacement(gentler, DeferredDelete.of(later, after))

    def _facts(self, action: Action, operation: Operation) -> Facts:
        effect = self.store.journal.read_effect(action.preview.effect) if action.preview else None
        resource = self.registry.resource_of(action)
        target = (effect and resource.migrator_for(operation)) or resource
        return target.inspect(operation, effect, self.clock.now())


def _without(facts: Facts, excluded: set[str]) -> list[str]:
    if not facts.can_narrow:
        raise InvalidRequest("Items cannot be left out of this operation. Edit its parameters.")
    if HIDDEN in excluded - set(facts.targets):
        raise InvalidRequest("An item whose key is secret cannot be left out. Edit the parameters.")
    if unknown := sorted(excluded - set(facts.targets)):
        raise InvalidRequest(
            f"'{unknown[0][:80]}' is not one of the {facts.noun} that this action targets. "
            "An item that a cascade reaches is left out with its parent."
        )
    if not (kept := [key for key in facts.targets if key not in excluded]):
        raise InvalidRequest("That leaves nothing to do. Reject the action instead.")
    return kept
