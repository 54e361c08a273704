"""The `safety-ledger` command. Exit 0: done. 1: refused, failed or partly done. 2: wrong call."""

import io
import json
import os
import sys
from typing import Annotated

import typer

from ...domain.errors import LedgerError
from . import (
    actions,
    audit,
    freezes,
    hooks,
    init,
    makers,
    mcp,
    oversight,
    principals,
    resources,
    rollback,
    runs,
    serving,
    store,
)
from .help import TopCommands
from .output import say

app = typer.Typer(
    name="safety-ledger",
    help="Preview, approve, execute once and roll back what AI agents do to your data.",
    no_args_is_help=True,
    epilog="Exit status: 0 is done, 1 is refused, failed or partly done, and 2 is a wrong call.",
    cls=TopCommands,
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (
    init,
    serving,
    actions,
    runs,
    rollback,
    hooks,
    resources,
    principals,
    freezes,
    oversight,
    audit,
    store,
    makers,
    mcp,
):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("safety-ledger"))
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Its encoding may lack a character in the data.
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except LedgerError as error:
        if "--json" in sys.argv:
            action = (
                error.action.model_dump(mode="json")
                if hasattr(error.action, "model_dump")
                else None
            )
            print(json.dumps({"code": error.code, "detail": error.detail, "action": action}))
        say(f"{error.code}: {error.detail}", stderr=True)
        sys.exit(1)
    except BrokenPipeError:  # As with `| head`. Python would complain again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
