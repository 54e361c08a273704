"""Options that several commands share."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. It needs a token.")]
Message = Annotated[str | None, typer.Option("--message", "-m", help="For the record.")]
Limit = Annotated[int, typer.Option(min=1, help="The most to list.")]
ActionId = Annotated[
    str, typer.Argument(metavar="ACTION_ID", help="The whole ID, or its first 8 characters.")
]
RunId = Annotated[str, typer.Argument(help="As `safety-ledger runs` lists it.")]
ResourceName = Annotated[str, typer.Argument(help="As `safety-ledger resource list` names it.")]
PrincipalName = Annotated[str, typer.Argument(help="As `safety-ledger token list` names it.")]
Principal = Annotated[str | None, typer.Option(help="Only this agent's or person's.")]
Resource = Annotated[str | None, typer.Option(help="Only on this resource.")]
Since = Annotated[str | None, typer.Option(help="A time, or a span back from now such as 1h.")]
Until = Annotated[str | None, typer.Option(help="The same, and not including it.")]

NO_REASON = "No reason was given."
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
Seen = Annotated[
    str | None,
    typer.Option(metavar="STATE", help="The state that you were shown. Refuse if it has moved on."),
]


def parse_time(text: str | None, *, ago: bool = False) -> datetime | None:
    """An ISO 8601 time (local unless it says), or a span from now such as 90m, 12h or 30d."""
    if text is None:
        return None
    try:
        if text[-1:] in _UNITS and text[:-1].isdecimal():
            span = timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
            return datetime.now(UTC) + (-span if ago else span)
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"'{text}' is not a time. Give one such as 2030-01-31T09:00Z, or a span such as 12h."
        ) from None


def read_arg(argument: str) -> str:
    """The argument itself, the file that `@path` names, or for `-` the standard input."""
    from ...infrastructure.settings.text_files import decode

    if argument != "-" and not argument.startswith("@"):
        return argument
    try:
        return decode(
            sys.stdin.buffer.read() if argument == "-" else Path(argument[1:]).read_bytes()
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise typer.BadParameter(f"{argument} cannot be read: {cause}.") from None


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"That is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise typer.BadParameter('Give a JSON object, such as {"table": "notes", "ids": [1]}.')
    return value
