"""Deduplicates proposals: models repeat calls while waiting, and after timeouts or rejections."""

import json
import threading
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from ...application.messages.answers import ActionAnswer
from ...domain.errors import InvalidState, NotFound
from ..client.client import Client
from ..client.run import new_run_id
from .shapes import TakeAlternative

REJECTION_STANDS = timedelta(minutes=10)
"""How long a repeat gets the rejected action back instead of going to a person again."""
LOOKBACK = 100


class Proposer:
    def __init__(self, client: Client, run_id: str | None = None) -> None:
        self._client, self._lock = client, threading.Lock()
        self._run_id = run_id or new_run_id()

    def propose(
        self,
        resource: str,
        operation: str,
        params: Mapping[str, Any],
        *,
        run_id: str | None = None,
        **more: Any,
    ) -> ActionAnswer:
        """Returns the earlier action if the same call is still open or was just rejected."""
        with self._lock:
            if earlier := self._earlier(resource, operation, params):
                return earlier
            try:
                return self._client.propose(
                    resource, operation, params, run_id=run_id or self._run_id, **more
                )
            except InvalidState as error:
                if run_id not in (None, self._run_id) or not self._run_is_closed():
                    raise
                self._run_id = new_run_id()
                raise InvalidState(
                    f"{error.detail.removesuffix(' Start a new run.')} Ask the user before you "
                    "go on. Your next call will start a new run."
                ) from None

    def rolled_back(self, run_id: str) -> None:
        if run_id == self._run_id:
            self._run_id = new_run_id()

    def _run_is_closed(self) -> bool:
        try:
            return self._client.get_run(self._run_id).status not in ("open", "rolling_back")
        except NotFound:
            return False

    def _earlier(
        self, resource: str, operation: str, params: Mapping[str, Any]
    ) -> ActionAnswer | None:
        """Query the ledger, so that repeats are found across restarts and servers."""
        recent = self._client.actions(
            resource=resource,
            status=("pending", "approved", "executing", "unknown", "rejected", "superseded"),
            order="newest",
            limit=LOOKBACK,
        )
        wanted = fingerprint(operation, params)
        for action in islice(recent, LOOKBACK):
            if fingerprint(action.operation, action.params) == wanted:
                while action.superseded_by:
                    action = self._client.action(action.superseded_by)
                return action if _still_stands(action) else None
        return None


def take_alternative(client: Client, action: ActionAnswer, asked: TakeAlternative) -> ActionAnswer:
    """Refused if it now reaches other items than it listed, even when a model leaves `seen` out."""
    return client.edit(action.id, alternative=asked.alternative, seen=asked.seen or action.state)


def fingerprint(operation: str, params: Mapping[str, Any] | None) -> str:
    return json.dumps([operation, params], sort_keys=True)


def _still_stands(action: ActionAnswer) -> bool:
    if action.status == "rejected":
        return datetime.now(UTC) - action.updated_at < REJECTION_STANDS
    return action.status in ("pending", "approved", "executing", "unknown")
