"""The record, as a person reads it."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...application.audit.answers import (
    BlameAnswer,
    PastRunAnswer,
    TimelineAnswer,
    TotalsAnswer,
    Verification,
)
from ...application.audit.ports import Progress
from ...application.messages.answers import ActionAnswer, EventAnswer
from .action_output import coloured, print_actions, print_counts
from .audit_options import Filters
from .output import cell, console, counted, print_json, say, table
from .session import Session


def print_events(events: Sequence[TimelineAnswer], as_json: bool, *, more: bool) -> None:
    cursor = str(events[-1].position) if more else None
    if as_json:
        print_json({"items": events, "next_cursor": cursor})
        return
    table(
        ["#", "Time (UTC)", "Event", "Actor", "Run", "Action", "Words"],
        ([*_row(it), it.words] for it in events),
    )
    if cursor:
        say(f"There are more. Go on with --after {cursor}.", "dim")


def follow_events(session: Session, filters: Filters, after: int | None, as_json: bool) -> None:
    client = session.client()

    def polled(after: int | None) -> Iterator[EventAnswer]:
        if after is None:
            after = next((it.position for it in client.events(order="newest", limit=1)), 0)
        while True:
            for event in client.events(**filters, cursor=after):
                after = event.position
                yield event
            time.sleep(0.5)

    for event in polled(after) if session.ledger else client.follow_events(after=after, **filters):
        if as_json:
            print(json.dumps(event.model_dump(mode="json")), flush=True)
        else:
            say("  ".join(cell(value).plain for value in _row(event)))


def print_blame(entries: Iterable[BlameAnswer]) -> None:
    def line(label: str, words: str | None) -> None:
        say(f"  {label}: {words}" if words else f"  {label}")

    it = None
    for it in entries:
        what = it.kind if it.executed_at else f"would have {it.kind} it, and is {it.status}"
        say(f"{it.executed_at or it.proposed_at:%F %T} UTC  action {it.action_id} {what}", "bold")
        line(f"Proposed by {it.proposer} in run {it.run_id}", it.reason)
        for approval in it.approvals:
            line(approval.in_words, approval.message)
        if it.undone_at:
            say(f"  Undone by {it.undone_by} at {it.undone_at:%F %T} UTC", "yellow")
        before, after = it.before or {}, it.after or {}
        table(
            ["Column", "Before", "After"],
            (
                [name, *(_value(side, name) for side in (before, after))]
                for name in before | after
                if _value(before, name) != _value(after, name)
            ),
        )
        say()
    if it is None:
        say("No action on record changed that item. Name it as `safety-ledger show` does.")


def print_past_action(action: ActionAnswer) -> None:
    print_actions([action])
    say(f"Its last change until then was at {action.updated_at:%F %T} UTC.")
    for approval in action.approvals:
        say(f"Approved by {approval.by} at {approval.at:%F %T} UTC")
    if (done := action.result or action.preview) and done.changes:
        print_counts(done.changes)


def print_past_run(run: PastRunAnswer) -> None:
    say(f"At {run.at:%F %T} UTC, {run.owner}'s run {run.run_id} was {run.status}.", "bold")
    rows = ([id, coloured(status)] for id, status in run.actions.items())
    table(["Action", "Status"], rows, whole="Action")


def print_totals(totals: Iterable[TotalsAnswer]) -> None:
    counts = ("proposed", "blocked", "overridden", "rejected", "executed", "rolled_back")
    headers = [name.replace("_", " ").capitalize() for name in ("day", "principal", *counts)]
    rows = (
        [
            it.day,
            it.principal,
            *(f"{getattr(it, name):,}" for name in counts),
            None
            if it.mean_seconds_to_approval is None
            else f"{it.mean_seconds_to_approval:,.1f} s",
        ]
        for it in totals
    )
    table([*headers, "Mean time to approval"], rows)


def print_verification(report: Verification) -> None:
    for finding in report.findings:
        say(finding.detail, "red")
    if not report.ok:
        say(f"The record does not verify: {counted(report.finding_count, 'fault')}.", "bold red")
        return
    say(f"The record verifies: {counted(report.events, 'event')}.", "bold green")
    say(f"Contents: {report.contents_checked:,} intact, {report.contents_removed:,} removed.")
    if report.signed_events:
        say(f"Events 1 to {report.signed_events} are signed by {report.key}")
    if unsigned := report.events - report.signed_events:
        say(f"No checkpoint covers the last {counted(unsigned, 'event')} yet.", "yellow")
    if report.signed_events and not report.key_supplied:
        say("That key came with the log. To rule out a forger's, give yours with --key.", "yellow")


@contextmanager
def progress() -> Iterator[Progress]:
    """Bars at a terminal, and elsewhere a line for each tenth of a stage."""
    if not sys.stderr.isatty():
        told: dict[str, int] = {}

        def tell(stage: str, done: int, total: int) -> None:
            if (tenths := done * 10 // (total or 1)) > told.get(stage, 0):
                told[stage] = tenths
                print(f"{stage}: {done:,} of {total:,}", file=sys.stderr)

        yield tell
        return
    import rich.progress

    with rich.progress.Progress(console=console(stderr=True), transient=True) as bars:
        tasks: dict[str, rich.progress.TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield show


def _row(it: EventAnswer) -> list[Any]:
    return [it.position, it.timestamp, it.type, it.actor, it.run_id, (it.action_id or "")[:8]]


def _value(image: dict[str, Any], name: str) -> str:
    return json.dumps(image[name], ensure_ascii=False) if name in image else ""
