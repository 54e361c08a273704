"""Each tool's arguments. The docstrings and descriptions are what a model reads."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...domain.errors import InvalidRequest
from ...domain.plain_data import explain

ActionId = Annotated[str, Field(min_length=1, max_length=64)]
ResourceName = Annotated[str, Field(description="A name from list_resources.")]


class Shape(BaseModel):
    # A misspelt `dry_run` must be an error, and never a real rollback.
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def described(cls) -> tuple[str, dict[str, Any]]:
        """The tool's description, and the JSON Schema of its arguments."""
        schema = cls.model_json_schema()
        return " ".join(schema.pop("description").split()), schema

    @classmethod
    def checked(cls, arguments: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise InvalidRequest(f"The arguments are wrong. {explain(error)}.") from None


class ListResources(Shape):
    """List the databases, folders, mailboxes and tools that you may use through the ledger."""


class DescribeResource(Shape):
    """Show a resource's tables or folders, its operations and their parameters, and how to read
    it."""

    resource: ResourceName
    collection: str | None = Field(default=None, description="Show only this table.")


class Read(Shape):
    """Read from a resource. This changes nothing and needs no approval."""

    resource: ResourceName
    query: dict[str, Any] = Field(
        description='{"statement": "SELECT ..."} for a database, {"path": "..."} for a folder. '
        "describe_resource has the rest."
    )


class Change(Shape):
    """Propose a change. The ledger dry-runs and checks it, and then executes it at once, holds it
    for a person, or blocks it. The answer says which. Nothing has changed unless it says
    EXECUTED."""

    resource: ResourceName
    operation: str = Field(description="One from describe_resource, such as sql or delete.")
    params: dict[str, Any] = Field(description='Such as {"statement": "UPDATE ..."} for sql.')
    reason: str | None = Field(default=None, description="Why, for the person who decides.")
    confidence: float | None = Field(default=None, ge=0, le=1)


class Propose(Change):
    __doc__ = Change.__doc__

    run_id: str | None = Field(
        default=None,
        description="Use one ID for all the changes toward one goal. They roll back together.",
    )


class WaitForDecision(Shape):
    """Wait for a person to decide on an action, and get the outcome. If it is still held, call
    this again. An approved action executes whether or not you wait."""

    action_id: ActionId
    seconds: float = Field(default=25, ge=0, le=600, description="The longest to wait.")


class ListChanges(Shape):
    """List the items that an action of yours changed or would change, each before and after. A
    long list comes in pages."""

    action_id: ActionId
    cursor: str | None = Field(default=None, description="From the end of the page before.")


class TakeAlternative(Shape):
    """Replace a held or blocked action of yours with a safer alternative that the ledger offered.
    The new action is checked like any other, and may execute at once."""

    action_id: ActionId
    alternative: str = Field(description="Its name, such as archive.")
    seen: str | None = Field(default=None, description="The state that was given with the offer.")


class CancelAction(Shape):
    """Cancel an action of yours that has not executed."""

    action_id: ActionId


class RollBackRun(Shape):
    """Undo a run of yours, last change first, and close it. You can undo only recent changes that
    needed nobody's approval. For the rest, ask a person."""

    run_id: str
    dry_run: bool = Field(default=False, description="Only say what would be undone.")
    with_runs: tuple[str, ...] = Field(
        default=(), description="More runs of yours, to undo as one."
    )
    digest: str | None = Field(
        default=None, description="A dry run's, to undo only what it showed."
    )
