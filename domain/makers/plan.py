"""A plan: steps that become the actions of one run, each when those before it are done.

It has its run's ID. Events name steps by index, since step names are erasable user text.
"""

from dataclasses import dataclass, field
from typing import Literal

from ..action_state import IN_FLIGHT, WAITING
from ..aggregate import Aggregate, Event, Ref, Stamp
from ..errors import InvalidState

Origin = Literal["sweep", "sentence", "file", "coordination"]
StepStatus = Literal["waiting", "ready", "proposed", "done", "failed", "stopped"]
PlanStatus = Literal["in_progress", "completed", "failed", "stopped"]

UNSETTLED = (*WAITING, *IN_FLIGHT, "unknown")
"""While its action has one of these statuses, a step waits."""


class PlanMade(Event):
    TOPIC = "plan.made"
    run_id: str
    owner: str
    origin: Origin
    waits: tuple[tuple[int, ...], ...]
    script: Ref
    findings: Ref | None


class StepPrepared(Event):
    """What to propose is now fixed, so a repeat after a crash proposes the same."""

    TOPIC = "plan.step_prepared"
    run_id: str
    step: int
    prepared: Ref
    override_count: int


class StepProposed(Event):
    """It comes again, with the new action, when a reviewer edits the first."""

    TOPIC = "plan.step_proposed"
    run_id: str
    step: int
    action_id: str


class StepDone(Event):
    TOPIC = "plan.step_done"
    run_id: str
    step: int
    result: Ref


class StepFailed(Event):
    TOPIC = "plan.step_failed"
    run_id: str
    step: int
    code: str
    detail: Ref


class PlanStopped(Event):
    """Its run was closed, or its owner may no longer act."""

    TOPIC = "plan.stopped"
    run_id: str
    code: str


@dataclass
class Plan(Aggregate):
    TOPIC = "plan"

    made: PlanMade = field(init=False)
    prepared: dict[int, Ref] = field(default_factory=dict)
    actions: dict[int, list[str]] = field(default_factory=dict)
    """For each step, its action and then those that replaced it."""
    results: dict[int, Ref] = field(default_factory=dict)
    failures: dict[int, StepFailed] = field(default_factory=dict)
    stopped: PlanStopped | None = None

    @property
    def status(self) -> PlanStatus:
        if self.steps_that_are("ready", "proposed"):
            return "in_progress"
        return "failed" if self.failures else "stopped" if self.stopped else "completed"

    def steps_that_are(self, *statuses: StepStatus) -> list[int]:
        return [step for step, status in enumerate(self.statuses()) if status in statuses]

    def statuses(self) -> list[StepStatus]:
        def status(step: int) -> StepStatus:
            if step in self.results or step in self.failures:
                return "done" if step in self.results else "failed"
            if self.stopped or (self.failures and self.before(step) & self.failures.keys()):
                return "stopped"
            if step in self.actions:
                return "proposed"
            return "ready" if self.results.keys() >= set(self.made.waits[step]) else "waiting"

        return [status(step) for step in range(len(self.made.waits))]

    def before(self, step: int) -> set[int]:
        """All the steps that it waits for, however indirectly."""
        found, pending = set[int](), [step]
        while pending:
            new = set(self.made.waits[pending.pop()]) - found
            found |= new
            pending += new
        return found

    def make(
        self,
        stamp: Stamp,
        owner: str,
        origin: Origin,
        waits: tuple[tuple[int, ...], ...],
        script: Ref,
        findings: Ref | None,
    ) -> None:
        self._record(
            PlanMade(
                **self._next(stamp),
                run_id=self.id,
                owner=owner,
                origin=origin,
                waits=waits,
                script=script,
                findings=findings,
            )
        )

    def prepare(self, stamp: Stamp, step: int, prepared: Ref, override_count: int) -> None:
        self._require(step, "ready")
        self._record(
            StepPrepared(
                **self._next(stamp),
                run_id=self.id,
                step=step,
                prepared=prepared,
                override_count=override_count,
            )
        )

    def await_action(self, stamp: Stamp, step: int, action_id: str) -> None:
        self._require(step, "ready", "proposed")
        self._record(
            StepProposed(**self._next(stamp), run_id=self.id, step=step, action_id=action_id)
        )

    def finish(self, stamp: Stamp, step: int, result: Ref) -> None:
        self._require(step, "ready", "proposed")
        self._record(StepDone(**self._next(stamp), run_id=self.id, step=step, result=result))

    def fail(self, stamp: Stamp, step: int, code: str, detail: Ref) -> None:
        self._require(step, "ready", "proposed")
        self._record(
            StepFailed(**self._next(stamp), run_id=self.id, step=step, code=code, detail=detail)
        )

    def stop(self, stamp: Stamp, code: str) -> None:
        self._record(PlanStopped(**self._next(stamp), run_id=self.id, code=code))

    def _require(self, step: int, *statuses: StepStatus) -> None:
        if (status := self.statuses()[step]) not in statuses:
            raise InvalidState(f"Step {step + 1} of this plan is {status}.")

    def _fold(self, event: Event) -> None:
        match event:
            case PlanMade():
                self.made = event
            case StepPrepared():
                self.prepared[event.step] = event.prepared
            case StepProposed():
                self.actions.setdefault(event.step, []).append(event.action_id)
            case StepDone():
                self.results[event.step] = event.result
            case StepFailed():
                self.failures[event.step] = event
            case PlanStopped():
                self.stopped = event
