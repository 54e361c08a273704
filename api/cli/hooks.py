"""record; hook install, uninstall, claude-code, codex and gemini"""

import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
from enum import StrEnum
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...domain.recording import Call
from ..hooks.agents import AGENTS
from .help import Commands
from .options import Yes
from .output import counted, say
from .session import Session, open_session

if TYPE_CHECKING:
    from ...application.ports.recorder import Coverage

_MOST_LISTED = 12

commands = typer.Typer()
hook = typer.Typer(
    help="Record what a coding agent's tool calls do to this folder, so that they can be undone.",
    no_args_is_help=True,
    cls=Commands,
)
commands.add_typer(hook, name="hook")


class AgentName(StrEnum):
    claude_code = "claude-code"
    codex = "codex"
    gemini = "gemini"


@commands.command()
def record(
    resource: Annotated[str, typer.Argument(help="A guarded folder.")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run.")],
    run: Annotated[str | None, typer.Option(help="The run's ID. Default: a new one.")] = None,
) -> None:
    """Run a command, and record what it changes in a folder. Exits with the command's status."""
    from ..hooks.warnings import warning_about

    run_id = f"run-{secrets.token_hex(6)}" if run is None else run
    with open_session() as session:
        ledger, caller = session.local_ledger(), session.caller("propose")
        call = Call(secrets.token_hex(8), run_id, "record", shlex.join(command))
        call = call._replace(principal=caller.name, process=os.getpid())
        ledger.recordings.admit(caller, resource, run_id)
        ledger.recorded_runs.begin(resource, call)
        status = _run(command)
        made = ledger.recordings.recorder_of(resource).end(call)
        ledger.recordings.record_observed(resource, {run_id})
        for action_id in made:
            undo = f"To undo it: safety-ledger rollback {shlex.quote(run_id)}"
            say(warning_about(ledger, action_id) or f"Recorded {action_id}. {undo}", stderr=True)
    raise typer.Exit(status)


@hook.command()
def install(
    agent: Annotated[AgentName, typer.Argument(help="The coding agent.")], yes: Yes = False
) -> None:
    """Guard the current folder, and set the agent's hooks up in it."""
    from ...infrastructure.settings.home import home_from_environment
    from ..hooks.settings_files import SettingsFile

    folder, it = Path.cwd().resolve(), AGENTS[agent]
    settings = SettingsFile(folder, agent)
    with open_session() as session:
        recordings = session.local_ledger().recordings
        name = recordings.folder_holding(folder) or _guard(session, folder, yes)
        recorder = recordings.recorder_of(name)
        coverage = recorder.take_snapshot()
        acting = session.caller("propose")
    settings.install(Path(sys.argv[0]).absolute(), home_from_environment())
    say(f"{it.title}'s tool calls in {recorder.root} will be recorded, as '{name}'.", "bold")
    _print_coverage(coverage)
    say(f"The hooks are in {it.settings_file}, with this machine's paths. {it.next_step}")
    if settings.turns_hooks_off:
        say("That file turns all hooks off, so NOTHING is recorded until you change it.", "bold")
    if not acting.is_agent:
        say(
            f"SAFETY_LEDGER_TOKEN is the token of '{acting.name}', a person. Unset it before you "
            "start the agent, which could otherwise approve and administer under that name.",
            "bold",
        )
    say("They record, and do not prevent. `safety-ledger runs` lists the sessions to roll back.")


@hook.command()
def uninstall(agent: Annotated[AgentName, typer.Argument(help="The coding agent.")]) -> None:
    """Take the agent's hooks out of the current folder. What is recorded can still be undone."""
    from ..hooks.settings_files import SettingsFile

    settings = SettingsFile(Path.cwd(), agent)
    was_there = settings.uninstall()
    say(f"The hooks are {'out of' if was_there else 'not in'} {settings.path}.")


def _add_event_command(name: str) -> None:
    @hook.command(name, help=f"Answer one of {AGENTS[name].title}'s events, from standard input.")
    def answer() -> None:
        from ..hooks.events import answer_standard_input

        raise typer.Exit(answer_standard_input(name))


for _name in AGENTS:
    _add_event_command(_name)


def _run(command: list[str]) -> int:
    """As a shell would report it. The terminal sends Ctrl-C to the command too."""
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        say(f"{command[0]}: {error.strerror}", stderr=True)
        return 127 if isinstance(error, FileNotFoundError) else 126
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
    status = process.wait()
    return status if status >= 0 else 128 - status


def _guard(session: Session, folder: Path, yes: bool) -> str:
    client = session.setting_up(f"Guard the folder {folder}?", yes=yes)
    taken = {it.name for it in client.resources()}
    stem = re.sub(r"[^\w.-]+", "-", folder.name).strip(".-")[:56] or "folder"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = next(it for it in names if it not in taken)
    return client.add_resource(name, folder.as_uri()).name


def _print_coverage(coverage: "Coverage") -> None:
    say(f"Covered: {counted(coverage.files, 'file')}, {coverage.size / 2**20:,.1f} MB.")
    more = len(coverage.left_out) - _MOST_LISTED
    listed = ["anything outside this folder", *coverage.left_out[:_MOST_LISTED]]
    say(f"Not covered: {', '.join(listed)}{f', and {more:,} more' if more > 0 else ''}.")
