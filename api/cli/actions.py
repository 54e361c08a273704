"""propose, actions, show, approve, bound, edit, reject, cancel, execute and settle"""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from .audit_options import OF_ACTIONS, Filters, filtered
from .options import (
    ActionId,
    Json,
    Limit,
    Message,
    ResourceName,
    Seen,
    Yes,
    json_object,
    parse_time,
    read_arg,
)
from .output import at_most, counted, print_json, print_list, say, working
from .session import Session, open_session

if TYPE_CHECKING:
    from ...application.messages.answers import ActionAnswer
    from ..client.client import Client

commands = typer.Typer()

NotBefore = Annotated[str | None, typer.Option(help="Run no sooner: a time, or a span such as 2h.")]


@commands.command()
def propose(
    resource: ResourceName,
    operation: Annotated[str, typer.Argument(help="Such as sql, transaction or delete.")],
    params: Annotated[
        str,
        typer.Argument(
            help="JSON or, for sql and transaction, just the SQL. @FILE reads a file, - the input."
        ),
    ] = "{}",
    run_id: Annotated[
        str | None, typer.Option("--run", "--run-id", help="The run to join.")
    ] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the reviewer.")] = None,
    confidence: Annotated[
        float | None, typer.Option(help="From 0 to 1. A low one sends it to a person.")
    ] = None,
    manual: Annotated[
        bool, typer.Option("--manual", help="Once approved, wait for execute.")
    ] = False,
    not_before: NotBefore = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="A repeat with the same key proposes nothing new.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Dry-run and check an operation, and put it to a person."""
    from ...infrastructure.settings.text_files import unfenced

    if " " in operation.strip():
        raise typer.BadParameter('Name the operation first, as in: propose crm sql "DELETE …"')
    text = read_arg(params)
    sql_field = {"sql": "statement", "transaction": "script"}.get(operation)
    is_json = sql_field is None or text.lstrip().startswith("{")
    given = json_object(text) if is_json else {str(sql_field): unfenced(text)}
    with open_session() as session:
        client = session.client("propose")
        with working("Dry run"):
            action = client.propose(
                resource,
                operation,
                given,
                run_id=run_id,
                reason=reason,
                confidence=confidence,
                execute="manual" if manual else "on_approval",
                not_before=parse_time(not_before),
                idempotency_key=idempotency_key,
            )
        report(client, action, as_json)


@commands.command()
@filtered(OF_ACTIONS)
def actions(filters: Filters, limit: Limit = 50, as_json: Json = False) -> None:
    """List actions, newest first."""
    from .action_output import print_actions

    with open_session() as session:
        found = session.client().actions(**filters, order="newest", limit=min(limit + 1, 1_000))
        (print_list if as_json else print_actions)(at_most(found, limit))


@commands.command()
def show(
    action_id: ActionId,
    rows: Annotated[int, typer.Option(min=0, help="How many changed items to show.")] = 20,
    whole: Annotated[bool, typer.Option("--whole", help="Shorten no value.")] = False,
    as_json: Json = False,
) -> None:
    """Show an action: what it changes, and its verdict."""
    from .action_output import print_action

    with open_session() as session:
        client = session.client()
        action = client.action(action_id)
        print_json(action) if as_json else print_action(client, action, rows, whole=whole)


@commands.command()
def approve(
    action_id: ActionId,
    digest: Annotated[str | None, typer.Option(help="Of the preview that you reviewed.")] = None,
    message: Message = None,
    override: Annotated[
        bool, typer.Option("--override", help="Let a blocked one through.")
    ] = False,
    up_to: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Also approve this statement on other rows, until N items have changed.",
        ),
    ] = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Approve an action's preview, and execute it."""
    from .action_output import print_action, print_bound_offer

    if digest is not None and not digest.strip():
        raise typer.BadParameter("--digest is empty. Give the one that the preview shows.")
    with open_session() as session:
        client = session.client("decide")
        action = client.action(action_id)
        if session.will_ask(yes=yes, always=digest is None):
            with redirect_stdout(sys.stderr):
                print_action(client, action)
                if up_to:
                    print_bound_offer(action, up_to)
            seen = action.state if seen is None else seen
        question = (
            f"Approve this, for up to {counted(up_to, 'item')}?" if up_to else "Approve this?"
        )
        session.confirm(question, yes=yes, always=digest is None)
        if digest is None:
            digest = action.preview.digest if action.preview else ""
        with working("Executing"):
            action = client.approve(
                action_id, digest, message=message, override=override, up_to_items=up_to, seen=seen
            )
        report(client, action, as_json, rows=0)


@commands.command()
def bound(
    action_id: ActionId,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="End it now.")] = False,
    message: Message = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Show or withdraw the bound that an action was approved with."""
    with open_session() as session:
        if withdraw:
            client = session.confirmed(f"Withdraw the bound of action {action_id}?", yes=yes)
            it = client.withdraw_bound(action_id, message)
        else:
            it = session.client().bound(action_id)
    if as_json:
        print_json(it)
        return
    say(
        f"The bound of action {it.action_id} is {it.status}: {it.spent:,} of "
        f"{counted(it.up_to_items, 'item')} spent, until {it.expires_at:%F %T %Z}."
    )


@commands.command()
def edit(
    action_id: ActionId,
    alternative: Annotated[str | None, typer.Option(help="One that the verdict offers.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="An item's key. Repeatable.")] = None,
    params: Annotated[str | None, typer.Option(help="JSON, or @FILE.")] = None,
    not_before: NotBefore = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Replace an action with a safer one, which is checked afresh."""
    if [alternative, exclude, params].count(None) != 2:
        raise typer.BadParameter("Give one of --alternative, --exclude and --params.")
    given, due = None if params is None else json_object(read_arg(params)), parse_time(not_before)
    with open_session() as session:
        seen = _show_before_asking(session, action_id, seen, yes=yes)
        client = session.confirmed(f"Replace action {action_id}?", yes=yes)
        edited = client.edit(
            action_id,
            params=given,
            exclude=exclude,
            alternative=alternative,
            not_before=due,
            seen=seen,
        )
        report(client, edited, as_json)


@commands.command()
def reject(
    action_id: ActionId,
    message: Message = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Reject an action, for good."""
    with open_session() as session:
        seen = _show_before_asking(session, action_id, seen, yes=yes)
        client = session.confirmed(f"Reject action {action_id}?", yes=yes)
        report(client, client.reject(action_id, message, seen=seen), as_json, rows=0)


@commands.command()
def cancel(
    action_id: ActionId, message: Message = None, seen: Seen = None, as_json: Json = False
) -> None:
    """Withdraw an action that has not run."""
    with open_session() as session:
        seen = _show_before_asking(session, action_id, seen, unless_own=True)
        question = f"Cancel action {action_id}?"
        client = session.for_work_of(lambda it: it.action(action_id).proposer, question)
        report(client, client.cancel(action_id, message, seen=seen), as_json, rows=0)


@commands.command()
def execute(
    action_id: ActionId,
    confirm: Annotated[bool, typer.Option("--confirm", help="Go ahead despite a warning.")] = False,
    seen: Seen = None,
    as_json: Json = False,
) -> None:
    """Execute an approved action."""
    with open_session() as session:
        seen = _show_before_asking(session, action_id, seen, unless_own=True)
        question = f"Execute action {action_id}?"
        client = session.for_work_of(lambda it: it.action(action_id).proposer, question)
        with working("Executing"):
            action = client.execute(action_id, confirm=confirm, seen=seen)
        report(client, action, as_json, rows=0)


@commands.command()
def settle(
    action_id: ActionId,
    took_effect: Annotated[
        bool, typer.Option("--took-effect/--had-no-effect", help="What you found.")
    ],
    message: Annotated[str, typer.Option("--message", "-m", help="How you know.")],
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Say what became of a call whose outcome is unknown."""
    with open_session() as session:
        seen = _show_before_asking(session, action_id, seen, yes=yes)
        client = session.confirmed(f"Settle action {action_id}?", yes=yes)
        action = client.settle(action_id, took_effect=took_effect, message=message, seen=seen)
    print_json(action) if as_json else say(f"Action {action.id} is {action.status}.")


def _show_before_asking(
    session: Session,
    action_id: str,
    seen: str | None,
    *,
    yes: bool = False,
    unless_own: bool = False,
) -> str | None:
    """Print the action if a person is about to be asked, and return the state that they saw."""
    from ...domain.principal import LOCAL_AGENT
    from .action_output import print_action

    if not session.will_ask(yes=yes):
        return seen
    action = (client := session.client()).action(action_id)
    if unless_own and action.proposer == LOCAL_AGENT:
        return seen
    with redirect_stdout(sys.stderr):
        print_action(client, action)
    return action.state if seen is None else seen


def report(client: "Client", action: "ActionAnswer", as_json: bool, rows: int = 10) -> None:
    from .action_output import print_action

    print_json(action) if as_json else print_action(client, action, rows)
    if action.status in ("blocked", "failed", "unknown") or action.error:
        raise typer.Exit(1)
