"""Takes a plan as far as it can go without a person. It proposes, and never executes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ...domain.action import Action
from ...domain.action_events import Superseded
from ...domain.errors import InvalidState, LedgerError, StoreUnavailable
from ...domain.makers.plan import UNSETTLED, Plan
from ...domain.makers.steps import Step
from ...domain.principal import Caller
from ..access.idempotency import IdempotencyKey
from ..actions.intent import Terms
from ..actions.presenting import present
from ..common.lookups import load_action
from ..common.retries import is_transient
from ..messages.requests import Proposal
from ..ports.clock import Clock
from ..ports.store import Store
from .acceptance import unmet_criteria
from .agent_context import AgentContext
from .control import choose
from .run_leases import RunCommit, RunIsOver, RunLease, owner_of_open_run
from .script import Prepared, Result, Script
from .step_inputs import Preparer


@dataclass(frozen=True)
class PlanRunner:
    store: Store
    clock: Clock
    context_for: Callable[[Caller], AgentContext]
    plan: Plan

    def advance(self, lease: RunLease) -> None:
        """A step that meets a transient error is left for later, and the others go on."""
        put_off: set[int] = set()
        try:
            while (at := next((it for it in self.due() if it not in put_off), None)) is not None:
                try:
                    self._step(at)
                except StoreUnavailable:
                    raise
                except LedgerError as error:
                    if is_transient(error):
                        put_off.add(at)
                        lease.transient_error = error
                    else:
                        self._fail(at, error.code, error.detail)
        except RunIsOver as over:
            plan = self.store.load(Plan, self.plan.id) or self.plan
            plan.stop(self.clock.stamp(), over.code)
            self.store.save(plan)

    def due(self) -> list[int]:
        plan = self.plan
        proposed = plan.steps_that_are("proposed")
        settled = [at for at in proposed if self._action(at).status not in UNSETTLED]
        return [*settled, *plan.steps_that_are("ready")]

    def _step(self, at: int) -> None:
        agent = self.context_for(owner_of_open_run(self.store, self.clock, self.plan.id))
        step = self._script.steps[at]
        if at in self.plan.actions:
            self._settle(agent, at, step)
            return
        for earlier in self.plan.before(at) & self.plan.actions.keys():
            if self._action(earlier).status != "executed":
                raise InvalidState(f"Step '{self._script.steps[earlier].id}' has been undone.")
        if step.kind == "control":
            self._finish(at, choose(agent, self._script, step, self._results()))
            return
        prepared = self._prepared(agent, at, step)
        if step.kind == "query":
            read = agent.query(step.resource or "", prepared.params)
            summary = f"Rows read: {len(read['rows']):,}{' and more' * read['truncated']}."
            self._finish(at, Result(summary=summary, data=read if read["rows"] else None))
        elif prepared.nothing_to_do:
            self._accept(agent, at, step, Result(summary="There was nothing to remove."))
        else:
            self._link_action(at, self._propose(agent, at, step, prepared))

    def _prepared(self, agent: AgentContext, at: int, step: Step) -> Prepared:
        steps, read = self._script.steps, self.store.journal.read
        if at in self.plan.prepared:
            return Prepared.model_validate(read(self.plan.prepared[at]))
        earlier = {
            steps[it].id: Prepared.model_validate(read(ref))
            for it, ref in self.plan.prepared.items()
        }
        prepared = Preparer(agent, self._script, self._results(), earlier).prepare(step)
        commit = self._commit()
        self.plan.prepare(commit.stamp, at, commit.note(prepared), len(prepared.overrides))
        commit.save(self.plan)
        return prepared

    def _propose(self, agent: AgentContext, at: int, step: Step, prepared: Prepared) -> str:
        proposal = Proposal(
            run_id=self.plan.id,
            resource=step.resource or "",
            operation=prepared.operation,
            params=prepared.params,
            reason=prepared.reason,
            confidence=prepared.confidence,
        )
        # The key gives the action its ID, so a repeat after a crash finds the first one.
        key = f"plan step {self.plan.prepared[at]}"
        terms = Terms(most=prepared.most, needs_person=prepared.needs_person)
        try:
            return agent.proposals.propose(agent.caller, proposal, key, terms).id
        except LedgerError:
            keyed = IdempotencyKey.of(agent.caller, key, "propose", proposal)
            if keyed and self.store.load(Action, keyed.action_id):
                return keyed.action_id  # It was recorded, and then could not execute.
            raise

    def _settle(self, agent: AgentContext, at: int, step: Step) -> None:
        action = self._action(at)
        if isinstance(action.last, Superseded):
            self._link_action(at, action.last.by)
            return
        answer = present(self.store.journal, action)
        if action.status != "executed" or answer.result is None:
            why = answer.error.detail if answer.error else answer.message or ""
            self._fail(at, action.status.upper(), f"Its action is {action.status}. {why}".strip())
            return
        count = answer.result.affected_count
        data = answer.result.model_dump(mode="json", exclude={"executed_at"})
        if self._script.by_model and not agent.ports.sends_contents:
            del data["output"]
        summary = f"Items changed: {count:,}."
        result = Result(summary=summary, data=data if count else None, affected_count=count)
        self._accept(agent, at, step, result)

    def _accept(self, agent: AgentContext, at: int, step: Step, result: Result) -> None:
        if missed := unmet_criteria(agent, step, result.affected_count):
            self._fail(at, "CRITERIA_NOT_MET", " ".join(missed))
        else:
            self._finish(at, result)

    def _link_action(self, at: int, action_id: str) -> None:
        commit = self._commit()
        self.plan.await_action(commit.stamp, at, action_id)
        commit.save(self.plan)

    def _finish(self, at: int, result: Result) -> None:
        commit = self._commit()
        self.plan.finish(commit.stamp, at, commit.note(result))
        commit.save(self.plan)

    def _fail(self, at: int, code: str, detail: str) -> None:
        commit = self._commit()
        self.plan.fail(commit.stamp, at, code, commit.note(detail))
        commit.save(self.plan)

    def _commit(self) -> RunCommit:
        return RunCommit(self.store, self.clock, self.plan.id, self.plan.made.owner)

    def _action(self, at: int) -> Action:
        return load_action(self.store, self.plan.actions[at][-1])

    def _results(self) -> dict[str, Result]:
        return {
            self._script.steps[at].id: Result.model_validate(self.store.journal.read(ref))
            for at, ref in self.plan.results.items()
        }

    @cached_property
    def _script(self) -> Script:
        return Script.model_validate(self.store.journal.read(self.plan.made.script))
