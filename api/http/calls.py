"""What handlers take from a request."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Header, Query, Request
from pydantic import BaseModel

from ...application.access.idempotency import IdempotencyKey
from ...application.common.lookups import full_action_id, is_short_id, load_action
from ...application.ledger import Ledger
from ...application.messages.answers import ActionAnswer
from ...domain.action import Action
from ...domain.principal import Caller
from .lanes import FOR_TOKENS

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel | None)


@dataclass(frozen=True)
class Call:
    ledger: Ledger
    caller: Caller
    path: str
    key: str | None = None
    """The `Idempotency-Key`."""

    def once(
        self,
        request: BaseModel | None,
        work: Callable[[], T],
        replay: Callable[[str], T],
        pointer: Callable[[T], str] = lambda _: "",
    ) -> T:
        """Run `work` once per key. A repeat calls `replay` with the first result's `pointer`."""
        keyed = IdempotencyKey.of(self.caller, self.key, self.path, request)
        return self.ledger.idempotency.once(keyed, work, pointer, replay)

    def on_action(self, step: Callable[[Caller, str, R], Action], id: str, body: R) -> ActionAnswer:
        """Run a use case on an action. A repeat is answered with the action's current state."""
        action = self.once(
            body, lambda: step(self.caller, id, body), lambda _: load_action(self.ledger.store, id)
        )
        return self.ledger.actions.present(action)


async def _get(request: Request) -> Call:
    return Call(request.app.state.ledger, request.state.caller, request.scope["path"])


async def _post(
    request: Request,
    key: Annotated[str | None, Header(alias="Idempotency-Key", max_length=255)] = None,
) -> Call:
    return Call(request.app.state.ledger, request.state.caller, request.scope["path"], key)


async def _action_id(request: Request, id: str) -> str:
    if not is_short_id(id):
        return id
    store = request.app.state.ledger.store
    return await FOR_TOKENS.run(full_action_id, store, id, request.state.caller)


ActionId = Annotated[str, Depends(_action_id)]
Get = Annotated[Call, Depends(_get)]
Post = Annotated[Call, Depends(_post)]
Limit = Annotated[int, Query(ge=1, le=1_000)]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
