"""The options by which actions and events are found."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from .options import parse_time

Filters = dict[str, Any]
"""The filters that were given, keyed by query parameter."""


def _one(*names: str, help: str) -> Any:
    return Annotated[str | None, typer.Option(*names, help=help)]


def _any_of(name: str, such_as: str) -> Any:
    return Annotated[list[str] | None, typer.Option(name, help=f"Such as {such_as}. Repeatable.")]


_SHARED = {
    "run_id": _one("--run", "--run-id", help="Only in this run."),
    "resource": _one("--resource", help="Only on this resource."),
    "principal": _one("--principal", help="Who did it, owns it or is its subject."),
    "approver": _one("--approver", help="Who approved it."),
    "collection": _one("--collection", "--table", help="A table or a mail folder that it touches."),
    "key": _one("--key", "--path", help="A row's key, or a path."),
    "status": _any_of("--status", "pending"),
    "level": _any_of("--level", "blocked"),
    "category": _any_of("--category", "data_loss"),
    "overridden": Annotated[bool | None, typer.Option("--overridden", help="By an admin.")],
    "since": _one("--since", help="A time, or a span back from now such as 12h."),
    "until": _one("--until", help="The same, and not including it."),
}
OF_ACTIONS = {**_SHARED, "proposer": _one("--proposer", help="Who proposed it.")}
OF_EVENTS = {
    **_SHARED,
    "action_id": _one("--action", help="Only about this action."),
    "type": _any_of("--type", "refusal.recorded"),
    "actor": _one("--actor", help="Who caused the event."),
    "code": _one("--code", help="Of a refusal or a failure."),
}


def filtered(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options, in the place of its parameter `filters`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def call(**given: Any) -> None:
            filters = {name: given.pop(name) for name in options}
            for name in ("since", "until"):
                filters[name] = parse_time(filters[name], ago=True)
            command(filters={k: v for k, v in filters.items() if v not in (None, [])}, **given)

        own = [it for it in signature(command).parameters.values() if it.name != "filters"]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in options.items()
        ]
        vars(call)["__signature__"] = signature(command).replace(parameters=[*own, *added])
        call.__annotations__ = {it.name: it.annotation for it in (*own, *added)}
        return call

    return decorate
