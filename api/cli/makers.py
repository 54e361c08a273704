"""sweep, plan, coordinate, progress, resume and teams"""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from .options import Json, ResourceName, RunId, Seen, Yes, read_arg
from .output import print_json, print_list, working
from .session import open_session

commands = typer.Typer()

Run = Annotated[str | None, typer.Option("--run", "--run-id", help="The run's ID.")]
Rows = Annotated[int, typer.Option(min=0, help="How many items to show.")]
Log = Annotated[
    Path | None,
    typer.Option(help="Write a coordination's log to this file, or into this folder."),
]

_DAYS = {"h": 1 / 24, "d": 1, "": 1, "w": 7, "y": 365}


def _days(span: str | None) -> float | None:
    if span is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([hdwy]?)", span.strip().lower())):
        raise typer.BadParameter(f"'{span}' is not a span. Give one such as 12h, 90d, 6w or 2y.")
    return float(match[1]) * _DAYS[match[2]]


@commands.command()
def sweep(
    resource: ResourceName,
    older_than: Annotated[
        str | None, typer.Option(help="Stale means untouched for this long, such as 90d or 2y.")
    ] = None,
    analyser: Annotated[
        list[str] | None, typer.Option(help="stale, duplicate or structural. Repeatable.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(help="A glob over tables or paths. Repeatable.")
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(min=0, max=1, help="Leave what is less certain.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report.")] = False,
    run_id: Run = None,
    rows: Rows = 20,
    as_json: Json = False,
) -> None:
    """Find what is stale, duplicated or broken, and propose its removal as one run."""
    from .makers_output import print_sweep, require_success

    days = _days(older_than)
    with open_session() as session:
        client = session.client("propose")
        with working("Sweeping"):
            answer = client.sweep(
                resource,
                analysers=cast(Any, analyser),
                older_than_days=days,
                min_confidence=min_confidence,
                only=only,
                run_id=run_id,
                dry_run=dry_run,
            )
        print_json(answer) if as_json else print_sweep(client, answer, rows)
    require_success(answer.plan)


@commands.command()
def plan(
    resource: Annotated[str | None, typer.Argument(help="The resource that it is about.")] = None,
    sentence: Annotated[str | None, typer.Argument(help="What to do, in plain words.")] = None,
    file: Annotated[Path | None, typer.Option(help="A plan in YAML, instead.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the steps, and propose nothing.")
    ] = False,
    run_id: Run = None,
    as_json: Json = False,
) -> None:
    """Turn a sentence, or a file of steps, into checked actions."""
    from ...infrastructure.makers.plan_file import read_plan
    from .makers_output import print_plan, require_success

    if (sentence is None) == (file is None):
        raise typer.BadParameter('Give RESOURCE and a "sentence", or --file.')
    written = read_plan(file, resource) if file else None
    with open_session() as session:
        client = session.client("propose")
        with working("Planning"):
            answer = client.plan(
                written.resource if written else resource,
                sentence,
                steps=written.steps if written else None,
                objective=written.objective if written else None,
                run_id=run_id,
                dry_run=dry_run,
            )
        print_json(answer) if as_json else print_plan(client, answer)
    require_success(answer)


@commands.command()
def coordinate(
    objective: Annotated[str, typer.Argument(help="The goal. @FILE reads a file.")],
    criterion: Annotated[
        list[str] | None, typer.Option(help="What success means. Repeatable.")
    ] = None,
    resource: Annotated[
        list[str] | None, typer.Option(help="Repeatable. By default, all that you may change.")
    ] = None,
    team: Annotated[
        str | None, typer.Option(help="A team's name, or a path such as ./my-team.")
    ] = None,
    controller: Annotated[str | None, typer.Option(help="If the team has several.")] = None,
    max_questions: Annotated[
        int | None, typer.Option(min=1, help="The most that it may ask.")
    ] = None,
    log: Log = None,
    run_id: Run = None,
    as_json: Json = False,
) -> None:
    """Have a controller question specialists, and turn their answers into checked tasks."""
    from ...infrastructure.makers.team_files import files_in
    from .makers_output import print_coordination, require_success, write_log

    definitions = files_in(Path(team)) if team and _is_a_path(team) else None
    with open_session() as session:
        client = session.client("propose")
        with working("Coordinating"):
            answer = client.coordinate(
                read_arg(objective),
                success_criteria=criterion or (),
                resources=resource or (),
                team=None if definitions else team,
                definitions=definitions,
                controller=controller,
                max_questions=max_questions,
                run_id=run_id,
            )
        print_json(answer) if as_json else print_coordination(client, answer)
    write_log(answer, log)
    require_success(answer)


@commands.command()
def progress(run_id: RunId, log: Log = None, rows: Rows = 20, as_json: Json = False) -> None:
    """Show how far a sweep, a plan or a coordination has come."""
    from .makers_output import print_progress, write_log

    with open_session() as session:
        client = session.client()
        answer = client.progress(run_id)
        print_json(answer) if as_json else print_progress(client, answer, rows)
    write_log(answer.coordination, log)


@commands.command()
def resume(
    run_id: RunId,
    guidance: Annotated[
        str | None, typer.Option(help="Your answer to what a coordination left open.")
    ] = None,
    log: Log = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Take a sweep, a plan or a coordination as far as it can now go."""
    from .makers_output import print_progress, require_success, write_log

    with open_session() as session:
        if guidance is None:
            client = session.for_work_of(lambda it: it.get_run(run_id).owner, f"Resume {run_id}?")
        else:
            if seen is None and session.will_ask(yes=yes):
                with redirect_stdout(sys.stderr):
                    print_progress(
                        session.client(), shown := session.client().progress(run_id), rows=0
                    )
                seen = shown.coordination.state if shown.coordination else None
            client = session.confirmed(f"Give this guidance to run {run_id}?", yes=yes)
        with working("Resuming"):
            answer = client.resume_run(run_id, guidance=guidance, seen=seen)
        print_json(answer) if as_json else print_progress(client, answer, rows=0)
    write_log(answer.coordination, log)
    require_success(answer.coordination or answer.plan)


@commands.command()
def teams(
    folder: Annotated[Path | None, typer.Argument(help="Check this team's files instead.")] = None,
    as_json: Json = False,
) -> None:
    """List the teams that can coordinate, with what is wrong in their files."""
    from ...application.makers.briefs import team_answer
    from ...infrastructure.makers.team_files import files_in, team_from
    from .makers_output import print_teams

    if folder:
        found = [team_answer(team_from(folder.resolve().name, files_in(folder)))]
    else:
        with open_session() as session:
            found = list(session.client().teams())
    (print_list if as_json else print_teams)(found)
    if any(team.error for team in found):
        raise typer.Exit(1)


def _is_a_path(team: str) -> bool:
    return "/" in team or team in (".", "..")
