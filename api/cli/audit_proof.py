"""audit checkpoint, key, export, verify, forget and rebuild"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from .audit_options import OF_EVENTS, Filters, filtered
from .options import Json, Yes, read_arg
from .output import counted, print_json, say, working
from .session import open_session

if TYPE_CHECKING:
    from ...application.audit.requests import ExportFormat

commands = typer.Typer()


@commands.command()
def checkpoint(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write it.")] = None,
    as_json: Json = False,
) -> None:
    """Sign the log as it is now, and print the signed note."""
    with open_session(recover=False) as session:
        made = session.client().checkpoint()
    if output:
        _write(output, [made.note.encode()])
    if as_json:
        print_json(made)
    else:
        sys.stdout.buffer.write(made.note.encode())


@commands.command()
def key(as_json: Json = False) -> None:
    """Print the public key that checks this ledger's checkpoints."""
    with open_session(recover=False) as session:
        public_key = session.client().public_key()
    print_json({"key": public_key}) if as_json else print(public_key)


@commands.command()
@filtered(OF_EVENTS)
def export(
    filters: Filters,
    file: Annotated[Path, typer.Argument(help="Or - for the standard output.")],
    format: Annotated[str | None, typer.Option(help="jsonl or csv. Default: by name.")] = None,
    contents: Annotated[
        bool, typer.Option("--contents", help="Add the runs' statements, reasons and rows.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the log to a file. With no filter, JSON Lines can be verified offline."""
    chosen = format.lower() if format else "csv" if file.suffix.lower() == ".csv" else "jsonl"
    if chosen not in ("jsonl", "csv"):
        raise typer.BadParameter("The format is jsonl or csv.")
    kind = cast("ExportFormat", chosen)
    with open_session(recover=False) as session, working("Exporting"):
        if session.ledger is None:
            chunks = session.client().export(kind, contents=contents, **filters)
        else:  # The in-process transport would buffer the whole export in memory.
            from ..http.audit_filters import event_filter

            where, reports = event_filter(filters), session.ledger.reports
            chunks = reports.export(session.caller(), where, kind, contents=contents)
        size = _write(file, chunks)
    if str(file) != "-":
        written = {"file": str(file), "format": chosen, "bytes": size}
        print_json(written) if as_json else say(f"Wrote {size:,} bytes to {file}.")


@commands.command()
def verify(
    file: Annotated[Path | None, typer.Argument(help="An export. Default: the store.")] = None,
    checkpoint: Annotated[
        list[Path] | None, typer.Option(help="A checkpoint that you kept. Repeatable.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--key", "--public-key", help="The public key, or its file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that the record was not changed. If it was, say where and exit 1."""
    from ...application.audit.requests import Verify
    from .audit_output import print_verification, progress

    if key is not None and ("+" not in key or os.path.isfile(key)):
        key = read_arg(f"@{key.removeprefix('@')}")
    request = Verify.model_construct(
        checkpoints=[read_arg(f"@{path}") for path in checkpoint or ()], key=key
    )
    with progress() as on_progress:
        if file is not None:
            from ...infrastructure.audit.export_verifier import verify_export

            report = verify_export(file, request, on_progress)
        else:
            with open_session(recover=False) as session:
                if session.ledger is None:
                    report = session.client().verify(checkpoints=request.checkpoints, key=key)
                else:
                    proof = session.ledger.proof
                    report = proof.verify(session.caller(), request, on_progress)
    (print_json if as_json else print_verification)(report)
    if not report.ok:
        raise typer.Exit(1)


@commands.command()
def forget(
    position: Annotated[int, typer.Argument(min=1, help="As `audit events` lists it.")],
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase the words of one rating, complaint, review, change of stage, freeze or refusal."""
    with open_session() as session:
        ledger = session.local_ledger()
        session.confirm(f"Erase the words of event {position}, for good?", yes=yes, always=True)
        event = ledger.erasures.erase_words(session.caller("decide"), position)
    done = f"The words of event {position} ({event.TOPIC}) are erased."
    print_json({"position": position, "type": event.TOPIC}) if as_json else say(done)


@commands.command()
def rebuild(yes: Yes = False, as_json: Json = False) -> None:
    """Drop every view, and make it again from the events and the journal."""
    from .audit_output import progress

    with open_session(recover=False) as session:
        session.confirm("Rebuild every view? Writers wait meanwhile.", yes=yes)
        if session.ledger is None:
            with working("Rebuilding"):
                rebuilt = session.client().rebuild()
        else:
            with progress() as on_progress:
                reports = session.ledger.reports
                rebuilt = reports.rebuild(session.caller("decide"), on_progress)
    done = f"Rebuilt every view from {counted(rebuilt.events, 'event')}."
    print_json(rebuilt) if as_json else say(done)


def _write(path: Path, chunks: Iterable[bytes]) -> int:
    """A file appears whole or not at all. Returns the number of bytes."""
    from ...domain.errors import InvalidRequest
    from ...infrastructure.files import durably

    if str(path) == "-":
        return sum(map(sys.stdout.buffer.write, chunks))
    if os.path.isdir(path):
        raise InvalidRequest(f"{path} is a folder. Give the name of a file.")
    if not os.path.isdir(path.parent):
        raise InvalidRequest(f"There is no folder {path.parent}. Make it first.")
    # Such as /dev/stdout or a pipe, which must be written to and not replaced.
    is_special = os.path.exists(path) and not os.path.isfile(path)
    with path.open("wb") if is_special else durably(path.resolve()) as file:
        return sum(map(file.write, chunks))
