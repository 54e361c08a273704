"""agent list, show, promote, stage, rate, complain, review, model, pause and resume"""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .help import Commands
from .options import NO_REASON, Json, Message, PrincipalName, Seen, Yes
from .output import print_json, print_list
from .session import open_session

if TYPE_CHECKING:
    from ...application.oversight.messages import ReportCard
    from ..client.client import Client

agent = typer.Typer(
    help="See agents' report cards, and change their stages.", no_args_is_help=True, cls=Commands
)

Reason = Annotated[str, typer.Option(help="For the record.")]
Action = Annotated[str | None, typer.Option(help="The action that this is about.")]


@agent.command("list")
def list_agents(as_json: Json = False) -> None:
    """List the agents, with their stages and when each is due for review."""
    from .oversight_output import print_cards

    with open_session() as session:
        cards = list(session.client().report_cards())
    print_list(cards) if as_json else print_cards(cards)


@agent.command()
def show(name: PrincipalName, as_json: Json = False) -> None:
    """Print an agent's report card."""
    from .oversight_output import print_card

    with open_session() as session:
        card = session.client().report_card(name)
    print_json(card) if as_json else print_card(card)


@agent.command()
def promote(
    name: PrincipalName,
    message: Message = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Confirm the promotion that an agent is eligible for."""
    question = f"Promote '{name}'?"
    _decide_on_card(
        name, seen, question, lambda it, seen: it.promote(name, message, seen=seen), yes, as_json
    )


@agent.command()
def stage(
    name: PrincipalName,
    stage: Annotated[
        Literal["supervised", "monitored", "autonomous"],
        typer.Argument(help="How much it may run without a person."),
    ],
    reason: Reason = NO_REASON,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Set an agent's stage, whatever its record. A reviewer can only lower it."""
    _decide_on_card(
        name,
        seen,
        f"Make '{name}' {stage}?",
        lambda it, seen: it.set_stage(name, stage, reason, seen=seen),
        yes,
        as_json,
    )


@agent.command()
def rate(
    name: PrincipalName,
    score: Annotated[int, typer.Argument(min=1, max=5, help="5 is the best.")],
    action: Action = None,
    message: Message = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Rate an agent's work."""
    _decide(
        f"Give '{name}' {score} out of 5?",
        lambda it: it.rate(name, score, action_id=action, message=message),
        yes,
        as_json,
    )


@agent.command()
def complain(
    name: PrincipalName,
    reason: Reason,
    severe: Annotated[bool, typer.Option("--severe", help="It was a severe incident.")] = False,
    action: Action = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Complain of an agent. It loses a stage or, if the complaint is severe, every stage."""
    _decide(
        f"Complain of '{name}'?",
        lambda it: it.complain(name, reason, severe=severe, action_id=action),
        yes,
        as_json,
    )


@agent.command()
def review(
    name: PrincipalName,
    message: Message = None,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Record an agent's periodic review."""
    _decide_on_card(
        name,
        seen,
        f"Record a review of '{name}'?",
        lambda it, seen: it.review_agent(name, message, seen=seen),
        yes,
        as_json,
    )


@agent.command()
def model(
    name: PrincipalName,
    model: Annotated[str, typer.Argument(help="The model that it runs on now.")],
    version: Annotated[str | None, typer.Option(help="Of the agent or its prompt.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Declare an agent's model and version. A change makes it supervised."""
    question = f"Declare that '{name}' runs on {model}?"
    _decide(question, lambda it: it.declare_model(name, model, version), yes, as_json)


@agent.command()
def pause(
    name: PrincipalName, reason: Reason = NO_REASON, yes: Yes = False, as_json: Json = False
) -> None:
    """Freeze one agent."""
    _decide(f"Pause '{name}'?", lambda it: it.pause_agent(name, reason), yes, as_json)


@agent.command()
def resume(
    name: PrincipalName,
    reason: Reason = NO_REASON,
    seen: Seen = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Lift an agent's pause, whether a person or a trigger declared it."""
    _decide_on_card(
        name,
        seen,
        f"Resume '{name}'?",
        lambda it, seen: it.resume_agent(name, reason, seen=seen),
        yes,
        as_json,
    )


def _decide_on_card(
    name: str,
    seen: str | None,
    question: str,
    step: "Callable[[Client, str | None], ReportCard]",
    yes: bool,
    as_json: bool,
) -> None:
    """A person who is asked is shown the report card, and decides on that one."""
    from .oversight_output import print_card, print_cards

    with open_session() as session:
        if session.will_ask(yes=yes):
            with redirect_stdout(sys.stderr):
                print_card(shown := session.client().report_card(name))
            seen = shown.state if seen is None else seen
        card = step(session.confirmed(question, yes=yes), seen)
    print_json(card) if as_json else print_cards([card])


def _decide(
    question: str, step: "Callable[[Client], ReportCard]", yes: bool, as_json: bool
) -> None:
    from .oversight_output import print_cards

    with open_session() as session:
        card = step(session.confirmed(question, yes=yes))
    print_json(card) if as_json else print_cards([card])
