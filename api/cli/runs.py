"""runs and purge"""

from typing import Annotated

import typer

from .options import Json, Limit, Principal, Resource, RunId, Since, Until, Yes, parse_time
from .output import at_most, print_json, print_list, say, table
from .session import open_session

commands = typer.Typer()


@commands.command()
def runs(
    principal: Principal = None,
    resource: Resource = None,
    collection: Annotated[
        str | None, typer.Option("--table", "--collection", help="Only runs that change this.")
    ] = None,
    since: Since = None,
    until: Until = None,
    status: Annotated[
        list[str] | None, typer.Option(help="Such as open or partial. Repeatable.")
    ] = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """List runs, newest first, with what each changed."""
    from .run_output import changed_by

    filters = {"principal": principal, "resource": resource, "collection": collection}
    times = {"since": parse_time(since, ago=True), "until": parse_time(until, ago=True)}
    with open_session() as session:
        page = {"order": "newest", "limit": min(limit + 1, 1_000), "status": status}
        found = at_most(session.client().runs(**page, **filters, **times), limit)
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
            changed_by(r),
        ]
        for r in found
    )
    table(
        ["Run", "Owner", "Status", "Opened (UTC)", "Undoable until", "Actions", "Changed"],
        rows,
        whole="Run",
    )


@commands.command()
def purge(run_id: RunId, yes: Yes = False, as_json: Json = False) -> None:
    """Remove all of a run's contents, for good. Its events stay."""
    with open_session() as session:
        question = f"Purge run {run_id}? It can then never be rolled back."
        session.confirmed(question, yes=yes, always=True).purge(run_id)
    done = f"Run {run_id} is purged."
    print_json({"run_id": run_id, "status": "purged"}) if as_json else say(done)
