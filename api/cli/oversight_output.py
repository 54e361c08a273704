"""Report cards, triggers and drills, as a person reads them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from ...application.oversight.messages import DrillAnswer, ReportCard, TriggerAnswer
from .output import counted, say, table


def print_cards(cards: Sequence[ReportCard]) -> None:
    if not cards:
        say("There is no agent. Create one with `safety-ledger token create NAME --role agent`.")
        return
    table(
        ["Agent", "Stage", "Executed", "Errors", "Rating", "Waiting", "Eligible for", "Review due"],
        (
            [
                it.name,
                _stage(it),
                f"{it.record.executed:,}",
                f"{it.record.error_rate:.1%}",
                f"{it.record.mean_rating:.1f}" if it.record.mean_rating else "",
                f"{it.waiting:,}",
                it.next_stage if it.eligible else "",
                _review_due(it),
            ]
            for it in cards
        ),
    )


def print_card(card: ReportCard) -> None:
    record = card.record
    say(f"{card.name} is {_stage(card)}", "bold")
    if card.state:
        say(f"State {card.state}, for --seen", "dim")
    for pause in card.pauses:
        say(f"Paused by {pause.by}: {pause.reason}", "red")
    if card.model:
        say(f"Model: {card.model}" + (f", version {card.version}" if card.version else ""))
    say(f"Review due: {_review_due(card)}")
    say(
        f"Since {record.since:%F}: {record.proposed:,} proposed, {record.executed:,} executed, "
        f"{record.failed:,} failed, {record.rejected:,} rejected, {record.undone:,} undone, "
        f"{record.violations:,} against policy. Waiting now: {card.waiting:,}."
    )
    if card.next_stage:
        say(f"\n{'Eligible' if card.eligible else 'Not eligible'} for {card.next_stage}", "bold")
        for it in card.criteria:
            say(f"  {'met    ' if it.met else 'not met'}  {it.detail}")
    if card.budgets:
        say()
        rows = ([it.name, f"{it.spent:,}", f"{it.limit:,}"] for it in card.budgets)
        table(["Budget", "Spent", "Limit"], rows)
    today, usual = card.volume[-1], card.baseline
    say(f"\nToday: {counted(today.items, 'item')} changed, {today.unattended:,} unattended.")
    if usual:
        say(f"Its mean is {usual.mean:,.1f}. Unattended work above {usual.limit:,.1f} waits.")
    else:
        say("There is no baseline, so anomalies are not checked.")
    if card.stage_changes:
        say()
        changes = ([it.at, it.previous, it.stage, it.by, it.reason] for it in card.stage_changes)
        table(["Stage changed (UTC)", "From", "To", "By", "Reason"], changes)
    if card.complaints:
        say()
        made = ([it.at, it.by, "yes" if it.severe else "", it.reason] for it in card.complaints)
        table(["Complaint (UTC)", "By", "Severe", "Reason"], made)
    if card.triggers:
        say()
        print_triggers(card.triggers)


def print_triggers(triggers: Sequence[TriggerAnswer]) -> None:
    if not triggers:
        say("No trigger has fired.")
    for it in triggers:
        say(f"{it.fired_at:%F %T} UTC: {it.trigger} fired for {it.agent} ({it.response})", "bold")
        say(f"  {it.detail}")
        if it.finished_at is None:
            say("  The rollback is not finished. The ledger will try again.", "red")
        for run in it.rollbacks:
            restored = f"{counted(run.restored_count, 'item')} restored"
            colour = "" if run.status == "rolled_back" else "red"
            say(f"  Run {run.run_id}: {run.status}, {restored}", colour)


def print_drill(drill: DrillAnswer) -> None:
    outcome, colour = ("passed", "green") if drill.passed else ("failed", "red")
    say(f"The drill {outcome}", f"bold {colour}")
    say(drill.detail)
    if drill.trigger:
        after = f"{counted(drill.proposed, 'proposal')} and {drill.stopped_seconds:,.1f} seconds"
        say(f"The trigger {drill.trigger} fired after {after}.")


def print_drills(drills: Sequence[DrillAnswer]) -> None:
    rows = ([it.at, it.by, "passed" if it.passed else "failed", it.detail] for it in drills)
    table(["When (UTC)", "By", "Result", "Detail"], rows) if drills else say("No drill has run.")


def _stage(card: ReportCard) -> str:
    return f"{card.stage}, paused" if card.pauses else card.stage


def _review_due(card: ReportCard) -> str:
    return f"{card.review_due}{' (overdue)' if card.review_due < datetime.now(UTC).date() else ''}"
