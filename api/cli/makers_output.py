"""What the makers did, as a person needs to see it."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import typer

from ...application.makers.answers import (
    CoordinationAnswer,
    PlanAnswer,
    Progress,
    StepAnswer,
    SweepAnswer,
    TeamAnswer,
)
from ...domain.errors import ContentsUnavailable, InvalidRequest
from ..client.client import Client
from .action_output import print_action
from .output import cell, counted, say, table


def require_success(work: PlanAnswer | CoordinationAnswer | None) -> None:
    """Waiting for a reviewer is success. A blocked action is not, as with `propose`."""
    if work is None:
        return
    steps = work.steps if isinstance(work, PlanAnswer) else work.tasks
    stuck = any(it.error or (it.action and it.action.status == "blocked") for it in steps)
    if stuck or work.status not in ("in_progress", "completed", "dry_run"):
        raise typer.Exit(1)
    if any(step.status == "ready" for step in steps) and work.blockers:
        raise typer.Exit(1)


def print_sweep(client: Client, sweep: SweepAnswer, rows: int) -> None:
    found = ", ".join(f"{count:,} {name}" for name, count in sweep.found.items())
    say(f"Read {counted(sweep.scanned, 'item')} in {sweep.resource}, and found {found}.", "bold")
    for title, items in (("To remove", sweep.candidates), ("Spared", sweep.spared)):
        say(f"\n{title}: {len(items):,}", "bold")
        lines = (
            [
                it.collection,
                it.key,
                f"{it.confidence:.2f}",
                ", ".join(dict.fromkeys(finding.analyser for finding in it.findings)),
                it.spared_because or " ".join(finding.reason for finding in it.findings),
            ]
            for it in items[:rows]
        )
        if items and rows:
            table(["Collection", "Key", "Confidence", "Found by", "Why"], lines)
        if 0 < rows < len(items):
            say(f"… and {len(items) - rows:,} more: use --rows {len(items)} or --json", "dim")
    for note in sweep.notes:
        say(note, "yellow")
    if sweep.plan:
        say()
        print_plan(client, sweep.plan, rows=0)
        if sweep.plan.status == "in_progress":
            say("To untick an item: safety-ledger edit ACTION_ID --exclude KEY")


def print_plan(client: Client, plan: PlanAnswer, rows: int = 10) -> None:
    if plan.run_id is None:
        say(
            f"The plan {'would fail' if plan.blockers else 'is valid'}. Nothing was proposed.",
            "bold",
        )
    else:
        say(f"Run {plan.run_id}: the plan is {_standing(plan)}", "bold")
    if plan.objective:
        say(f"  {plan.objective}")
    _print_steps(client, plan.steps, rows)
    _print_next(plan, plan.steps)


def print_coordination(client: Client, it: CoordinationAnswer) -> None:
    say(f"Run {it.run_id}: the coordination is {_standing(it)}", "bold")
    say(f"  {it.objective or ''}")
    for warning in it.warnings:
        say(f"Warning: {warning}", "yellow")
    counts = f"{it.questions_asked} of at most {it.question_limit}"
    say(f"\nQuestions: {counts}, {it.questions_answered} answered", "bold")
    lines = (
        [q.number, q.specialist, q.text, q.status, q.answer.summary if q.answer else ""]
        for q in it.questions
    )
    if it.questions:
        table(["", "Specialist", "Question", "Status", "Answer"], lines)
    for conflict in it.conflicts:
        way = f"decided for {conflict.decided_for}" if conflict.decided_for else "undecided"
        say(f"  Conflict of {conflict.between}, {way}: {conflict.about} {conflict.reason}")
    for guidance in it.guidance:
        say(f"  Guidance from {guidance.by}: {guidance.text}")
    if solution := it.solution:
        say("\nSolution", "bold")
        say(f"  {solution.approach}")
        for source in solution.citations:
            say(f"  {source.specialist}, on question {source.question}: {source.point}")
        for title, each in (("risk", solution.risks), ("measure", solution.success_measures)):
            for line in each:
                say(f"  {title}: {line}")
    _print_steps(client, it.tasks, rows=10)
    _print_next(it, it.tasks)


def print_progress(client: Client, progress: Progress, rows: int) -> None:
    if progress.coordination:
        print_coordination(client, progress.coordination)
    elif progress.plan is None:
        say(f"No sweep, plan or coordination has worked on run {progress.run_id}.")
    else:
        if progress.plan.origin == "sweep" and rows:
            with suppress(ContentsUnavailable):
                print_sweep(client, client.get_sweep(progress.run_id), rows)
                return
        print_plan(client, progress.plan)


def print_teams(teams: Sequence[TeamAnswer]) -> None:
    for team in teams:
        say(f"Team {team.name}", "bold")
        lines = (
            [f"{m.domain}:{m.name}", m.tier, m.specialization, m.model, ", ".join(m.tools)]
            for m in team.members
        )
        if team.members:
            table(["Member", "Tier", "Specialization", "Model", "Tools"], lines)
        for warning in team.warnings:
            say(f"Warning: {warning}", "yellow")
        if team.error:
            say(team.error, "red")


def write_log(coordination: CoordinationAnswer | None, place: Path | None) -> None:
    from ...infrastructure.makers.log import FILE_NAME, coordination_log

    if place is None:
        return
    if coordination is None:
        raise InvalidRequest("Only a coordination has a log. Use --json for this run.")
    try:
        path = place / FILE_NAME if place.is_dir() else place
        path.write_text(coordination_log(coordination), encoding="utf-8")
    except OSError as error:
        again = f"safety-ledger progress {shlex.quote(coordination.run_id)} --log FILE"
        raise InvalidRequest(f"{place} cannot be written: {error.strerror}. Try: {again}") from None


def _print_steps(client: Client, steps: Sequence[StepAnswer], rows: int) -> None:
    if not steps:
        return
    say()
    lines = (
        [it.id, it.status, ", ".join(it.after), _what(it), it.outcome or it.description]
        for it in steps
    )
    table(["Step", "Status", "After", "Does", "Notes"], lines)
    for step in steps:
        if step.action and (step.status == "proposed" or len(steps) == 1):
            say()
            print_action(client, step.action, rows)
        elif step.kind != "control":  # A printed action's reason already lists its overrides.
            is_capped = step.cap is not None and step.action is None
            caps = [f"At most {counted(step.cap or 0, 'item')}."] if is_capped else []
            for remark in (*step.overrides, *caps, *(() if step.action else step.corrections)):
                say(f"  {step.id}: {remark}")


def _print_next(work: PlanAnswer | CoordinationAnswer, steps: Sequence[StepAnswer]) -> None:
    run_id = shlex.quote(work.run_id or "")
    if work.blockers:
        say("\nBlockers", "bold")
    for blocker in work.blockers:
        say(f"  {blocker}")
    if work.rollback_offered:
        say(f"To undo what has run: safety-ledger rollback {run_id}")
    if work.status == "needs_person":
        say(f'To go on: safety-ledger resume {run_id} --guidance "…"')
    elif work.status == "stalled":
        say(f"To ask the controller again: safety-ledger resume {run_id}")
    elif work.status == "in_progress" and (len(steps) > 1 or steps[0].accept):
        say(f"After each decision, unless a server is running: safety-ledger resume {run_id}")


def _what(step: StepAnswer) -> str:
    params = cell(json.dumps(step.params, ensure_ascii=False), 150).plain if step.params else ""
    return " ".join(filter(None, (step.operation or step.kind, step.resource, params)))


def _standing(work: PlanAnswer | CoordinationAnswer) -> str:
    words = {"needs_person": "waiting for a person", "in_progress": "in progress"}
    run = "" if work.run_status == "open" else f", and the run is {work.run_status}"
    return words.get(work.status, work.status) + run.replace("_", " ")
