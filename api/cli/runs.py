"""runs, rollback and purge"""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from .options import Json, Limit, Yes
from .output import at_most, print_json, print_list, say, table, working
from .session import open_session

commands = typer.Typer()


@commands.command()
def runs(limit: Limit = 50, as_json: Json = False) -> None:
    """List runs, newest first."""
    with open_session() as session:
        found = at_most(session.client().runs(order="newest", limit=min(limit + 1, 1_000)), limit)
    if as_json:
        print_list(found)
        return
    rows = (
        [
            r.run_id,
            r.owner,
            r.status,
            r.opened_at,
            r.undoable_until,
            ", ".join(f"{n} {s}" for s, n in r.counts.items()),
        ]
        for r in found
    )
    table(["Run", "Owner", "Status", "Opened (UTC)", "Undoable until", "Actions"], rows)


@commands.command()
def rollback(
    run_id: str,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would happen.")
    ] = False,
    skip_conflicts: Annotated[
        bool, typer.Option("--skip-conflicts", help="Undo the actions that have no conflict.")
    ] = False,
    only: Annotated[str | None, typer.Option(metavar="ACTION_ID", help="Undo just this.")] = None,
    after: Annotated[
        str | None, typer.Option(metavar="ACTION_ID", help="Undo what followed.")
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Undo a run, without destroying anyone's later work."""
    from .run_output import print_report

    how: dict[str, Any] = {
        "on_conflict": "skip" if skip_conflicts else "stop",
        "only": only,
        "after": after,
    }
    with open_session() as session:
        client = session.client("decide")

        def progress() -> tuple[int, int]:
            counts = client.get_run(run_id).counts
            done = counts.get("compensated", 0)
            return done, done + counts.get("executed", 0) + counts.get("compensating", 0)

        report = None
        if dry_run or session.will_ask(yes=yes, always=True):
            with working("Checking the run"):
                report = client.rollback(run_id, dry_run=True, **how)
        if report is None or not (dry_run or (report.conflicts and not skip_conflicts)):
            if report is not None:
                with redirect_stdout(sys.stderr):
                    print_report(report)
            session.confirm(f"Roll back run {run_id}?", yes=yes, always=True)
            with working("Rolling back", progress):
                report = client.rollback(run_id, **how)
    (print_json if as_json else print_report)(report)
    if report.status not in ("rolled_back", "ready"):
        raise typer.Exit(1)


@commands.command()
def purge(run_id: str, yes: Yes = False, as_json: Json = False) -> None:
    """Remove all of a run's contents, for good. Its events stay."""
    with open_session() as session:
        question = f"Purge run {run_id}? It can then never be rolled back."
        session.confirmed(question, yes=yes, always=True).purge(run_id)
    done = f"Run {run_id} is purged."
    print_json({"run_id": run_id, "status": "purged"}) if as_json else say(done)
