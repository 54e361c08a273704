"""rollback, redo and conflicts"""

from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import Json, Limit, Principal, Resource, RunId, Since, Until, Yes, parse_time
from .output import at_most, print_json, print_list
from .session import open_session

if TYPE_CHECKING:
    from .rollback_prompt import PromptOptions

commands = typer.Typer()


class Choice(StrEnum):
    now = "now"
    before = "before"
    difference = "difference"


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def _items(name: str, help: str) -> Any:
    return typer.Option(name, metavar="[COLLECTION:]KEY", help=f"{help} Repeatable.")


DryRun = Annotated[bool, _flag("--dry-run", "Only show what would happen.")]
Skip = Annotated[bool, _flag("--skip-conflicts", "Take only the actions that have no conflict.")]
SkipItems = Annotated[bool, _flag("--skip-items", "Take every item that has no conflict.")]
Only = Annotated[str | None, typer.Option(metavar="ACTION_ID", help="Take just this action.")]
After = Annotated[str | None, typer.Option(metavar="ACTION_ID", help="Take what followed this.")]
WithRuns = Annotated[list[str] | None, _flag("--with-run", "Take this run as well. Repeatable.")]
Keep = Annotated[list[str] | None, _items("--keep", "Keep the later work in this item.")]
Overwrite = Annotated[list[str] | None, _items("--overwrite", "Overwrite it in this item.")]
Difference = Annotated[
    list[str] | None, _items("--difference", "Take the action's change off this item's number.")
]
TakeAll = Annotated[Choice | None, _flag("--take", "Settle every other conflict like this.")]
Digest = Annotated[str | None, _flag("--digest", "A dry run's. Do only what that showed.")]


@commands.command()
def rollback(
    run_id: Annotated[str | None, typer.Argument(help="Or give any of the four filters.")] = None,
    principal: Principal = None,
    resource: Resource = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    skip_conflicts: Skip = False,
    skip_items: SkipItems = False,
    only: Only = None,
    after: After = None,
    with_runs: WithRuns = None,
    keep: Keep = None,
    overwrite: Overwrite = None,
    difference: Difference = None,
    take: TakeAll = None,
    digest: Digest = None,
    pause: Annotated[bool, _flag("--pause", "Pause the runs' agents first.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Undo a run, or many as one, without destroying anyone's later work."""
    from .rollback_prompt import PromptOptions

    times = {"since": parse_time(since, ago=True), "until": parse_time(until, ago=True)}
    filters = {"principal": principal, "resource": resource, **times}
    if (run_id is None) != any(it is not None for it in filters.values()):
        raise typer.BadParameter(
            "Give either a RUN_ID, or any of --principal, --resource, --since and --until."
        )
    if run_id is None and (only or after):
        raise typer.BadParameter("--only and --after need a RUN_ID.")
    scope: dict[str, Any] = (
        filters if run_id is None else {"run_id": run_id, "only": only, "after": after}
    )
    chosen = {"now": keep, "before": overwrite, "difference": difference}
    how = _conflict_arguments(skip_conflicts, skip_items, with_runs)
    method = "rollback_runs" if run_id is None else "rollback"
    _run_and_report(
        method,
        scope | how,
        PromptOptions(chosen, take and take.value, digest, dry_run, yes, pause),
        as_json,
    )


@commands.command()
def redo(
    run_id: RunId,
    dry_run: DryRun = False,
    skip_conflicts: Skip = False,
    skip_items: SkipItems = False,
    only: Only = None,
    after: After = None,
    with_runs: WithRuns = None,
    keep: Keep = None,
    overwrite: Overwrite = None,
    difference: Difference = None,
    take: TakeAll = None,
    digest: Digest = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take a run's rollback back. It can then be rolled back again."""
    from .rollback_prompt import PromptOptions

    scope = {"run_id": run_id, "only": only, "after": after}
    chosen = {"now": keep, "before": overwrite, "difference": difference}
    how = _conflict_arguments(skip_conflicts, skip_items, with_runs)
    _run_and_report(
        "redo",
        scope | how,
        PromptOptions(chosen, take and take.value, digest, dry_run, yes),
        as_json,
    )


@commands.command()
def conflicts(
    cursor: Annotated[str, typer.Argument(help="A report gives it.")],
    limit: Limit = 1_000,
    as_json: Json = False,
) -> None:
    """List all of a report's conflicts, with each item before, after and now."""
    from .run_output import print_conflict

    with open_session() as session:
        found = at_most(session.client().conflicts(cursor), limit)
    if as_json:
        print_list(found)
        return
    for conflict in found:
        print_conflict(conflict)


def _conflict_arguments(
    skip_conflicts: bool, skip_items: bool, with_runs: list[str] | None
) -> dict[str, Any]:
    if skip_conflicts and skip_items:
        raise typer.BadParameter("Give --skip-items or --skip-conflicts, not both.")
    on_conflict = "skip_items" if skip_items else "skip" if skip_conflicts else "stop"
    return {"on_conflict": on_conflict, "with_runs": with_runs or ()}


def _run_and_report(
    method: str, arguments: dict[str, Any], options: "PromptOptions", as_json: bool
) -> None:
    from .rollback_prompt import Prompt
    from .run_output import print_report

    with open_session() as session:
        client = session.client("decide")
        call = partial(getattr(client, method), **arguments)
        report = Prompt(session, client, call, options, is_redo=method == "redo").run()
    (print_json if as_json else print_report)(report)
    if report.status in ("partial", "conflict") or report.unavailable:
        raise typer.Exit(1)
