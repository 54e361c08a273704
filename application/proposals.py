"""The way in: a proposal is dry-run, checked, and then held, blocked or executed."""

from typing import NamedTuple

from ..domain.action import UNDECIDED, Action
from ..domain.action_events import Executor, Proposed
from ..domain.effect import Effect
from ..domain.errors import Forbidden, IdempotencyMismatch, InvalidRequest
from ..domain.principal import Caller, Principal
from ..domain.registration import Binding
from ..domain.run import Run
from .assessment import Assessment, Assessor
from .draft import Draft
from .execution import Execution, Work
from .freezes import Freezes
from .idempotency import Keyed
from .intent import Intent, Terms
from .oversight import flood
from .oversight.demotion import demoted
from .refusals import refusals_recorded
from .registry import Registry
from .requests import Proposal
from .services import Services, until_saved


class Submitted(NamedTuple):
    action: Action
    previewed: Effect | None


class Proposals:
    def __init__(
        self,
        services: Services,
        registry: Registry,
        freezes: Freezes,
        assessor: Assessor,
        execution: Execution,
    ) -> None:
        self._services, self._store = services, services.store
        self._registry, self._freezes = registry, freezes
        self._assessor, self._execution = assessor, execution

    def propose(
        self, caller: Caller, proposal: Proposal, key: str | None = None, terms: Terms | None = None
    ) -> Action:
        draft = Draft.of(caller, proposal, Keyed.of(caller, key, "propose", proposal), terms)
        return self._propose(draft, proposal).action

    def propose_and_claim(self, caller: Caller, proposal: Proposal) -> Submitted:
        """For a tool that its caller executes. If it needs nobody, one commit does both."""
        return self._propose(Draft.of(caller, proposal, claims=True), proposal)

    def submit(self, draft: Draft) -> Action:
        """A draft whose ID exists is a repeat, and gets the action that the first call made."""
        return self._submit(draft).action

    def repeat_of(self, action_id: str, fingerprint: str | None) -> Action | None:
        action = self._store.load(Action, action_id)
        if action is not None and fingerprint is not None:
            try:
                Keyed.require_same(fingerprint, Intent.of(action, self._store.journal).fingerprint)
            except IdempotencyMismatch as error:
                error.action = action  # A key is hashed with its caller's name, so it is theirs.
                raise
        return action

    def _propose(self, draft: Draft, proposal: Proposal) -> Submitted:
        with refusals_recorded(self._services, draft.proposer, "propose") as subject:
            subject.run_id, subject.resource = proposal.run_id, proposal.resource
            subject.request = proposal
            draft.proposer.require("agent", "reviewer", to="propose an action")
            submitted = self._submit(draft)
            subject.goes_on = draft.claims and submitted.action.status == "executing"
            return submitted

    def _submit(self, draft: Draft) -> Submitted:
        may_exist = draft.may_repeat

        def repeat() -> Action | None:
            return self.repeat_of(draft.id, draft.intent.fingerprint) if may_exist else None

        def record() -> Action:
            nonlocal may_exist
            # It can also be outrun after it was saved: to the claim that follows a stale preview.
            existing, may_exist = repeat(), True
            return existing or self._record(draft, added.generation, resource.executor, found)

        with self._store.moment():
            if action := repeat():
                return Submitted(action, None)
            # A dry run executes unapproved work, so whatever can refuse does so before it.
            added = self._require_allowed(draft)
            resource = self._registry.reach(draft.resource, added)
            if draft.claims and resource.executor != "caller":
                raise InvalidRequest(f"The ledger executes actions on '{draft.resource}' itself.")
            found = self._assessor.assess(draft.proposer, draft.resource, resource, draft.intent)
            if draft.spares:
                _require_spared(draft.spares, found)
            action = until_saved(record)
        return Submitted(action, found.preview.effect if found.preview else None)

    def _require_allowed(self, draft: Draft) -> Binding:
        name = draft.proposer.name
        if draft.adds_to_queue:
            flood.require_calm(self._services, name)
        added = self._registry.registered(draft.resource)
        if not draft.proposer.access(draft.resource, self._services.now()).has("write", "delete"):
            raise Forbidden(
                f"'{name}' has no grant to change '{draft.resource}'. An admin gives one with "
                f"`safety-ledger grant {name} {draft.resource}:read,write,delete`."
            )
        self._freezes.require_none(draft.resource, name)
        self._require_own_open_run(draft)
        return added

    def _require_own_open_run(self, draft: Draft) -> None:
        if run := self._store.load(Run, draft.run_id):
            if run.opened.owner != draft.proposer.name:
                raise Forbidden(f"The run '{run.id}' is another principal's. Choose another ID.")
            run.require_open()

    def _record(
        self, draft: Draft, generation: int, executor: Executor, assessment: Assessment
    ) -> Action:
        stamp, contents = (
            self._services.stamp(draft.actor),
            self._store.journal.contents(draft.run_id),
        )
        run = self._store.load(Run, draft.run_id) or Run(draft.run_id)
        if run.version == 0:
            run.open(stamp, draft.proposer.name)
        alongside: list[Run | Action | Principal] = [run]
        if draft.replaces:
            replaced = self._services.action(draft.replaces)
            replaced.supersede(stamp, draft.id)
            alongside.append(replaced)
        action = Action(draft.id)
        action.propose(
            Proposed(
                **action.envelope(stamp),
                run_id=draft.run_id,
                proposer=draft.proposer.name,
                by_agent=draft.proposer.is_agent,
                resource=draft.resource,
                resource_generation=generation,
                operation=draft.intent.operation_name,
                proposal=contents.note(draft.intent),
                execute=draft.execute,
                not_before=draft.not_before,
                replaces=draft.replaces,
                follows=draft.follows,
                has_sequel=draft.intent.sequel is not None,
                executor=executor,
            )
        )
        self._assessor.record(action, assessment, contents)
        if action.validated.violation:
            why = f"Its action {action.id} went against policy, and was blocked."
            alongside += demoted(self._services, draft.proposer.name, "violation", why)

        def guard() -> None:
            self._require_own_open_run(draft)
            if draft.adds_to_queue and action.status in UNDECIDED:
                flood.require_room(self._services, draft.proposer.name)

        if preview := assessment.preview:
            work = Work(draft.intent, preview.pins, preview.effect, contents, alongside, guard)
            if action.runs_at_once(now := self._services.now()):
                return self._execution.run_fresh(action, draft.actor, work)
            if draft.claims and action.can_start(now):
                return self._execution.hand_over(action, draft.actor, work)
        self._store.save(*alongside, action, contents=contents, guard=guard)
        return action


def _require_spared(keys: frozenset[str], assessment: Assessment) -> None:
    """A row that was left out can still be reached by a cascade from one that was not."""
    batches = assessment.preview.effect.batches(assessment.facts.noun) if assessment.preview else ()
    for batch in batches:
        for key, _, after in batch.changes:
            if after is None and key in keys:
                raise InvalidRequest(
                    f"'{key}' would still be deleted, along with another item that it belongs to. "
                    "Leave that one out as well."
                )
