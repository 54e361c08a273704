"""What callers and handlers of tools send, and get back."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from ..messages.answers import Answer
from ..messages.requests import Decision, Message, Reason, Request


class Report(Request):
    outcome: Literal["done", "failed", "unknown"] = Field(
        description="Say `failed` only when nothing was changed."
    )
    result: Any = None
    undo_data: Any = Field(default=None, description="What the handler will need to compensate.")
    detail: Message | None = None


class Settle(Decision):
    took_effect: StrictBool = Field(
        description="Of the call, or the compensation, that is in doubt."
    )
    message: Reason


class Handles(Request):
    tools: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(max_length=1_000)


class CompensationRequest(Answer):
    action_id: str
    run_id: str
    tool: str
    arguments: dict[str, Any]
    result: Any
    undo_data: Any
    reported: bool = Field(
        default=True,
        description="False if a person settled the call, so that it has no result or undo data.",
    )
