"""Sends requests, retries those with no answer, and raises problem responses as typed errors."""

import json
import os
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx2
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ...application.messages.answers import ActionAnswer
from ...domain.errors import (
    InvalidRequest,
    InvalidSettings,
    LedgerError,
    StoreUnavailable,
    Unauthenticated,
    error_for,
)
from .errors import NoAnswer
from .parsing import parse

M = TypeVar("M", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:8700"
LARGE_INTEGERS = "Safety-Ledger-Large-Integers"
"""The header that asks for integers past 2^53 as `numbers` or as `strings`."""
RETRIES = 3
FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)


def segment(name: str) -> str:
    """Escape a name as one URL path segment."""
    return quote(name, safe="", errors="replace").replace(".", "%2E") or "%20"


class Connection:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float | None = 900,
        retries: int | None = None,
        transport: httpx2.BaseTransport | None = None,
    ) -> None:
        """The defaults are `SAFETY_LEDGER_URL` and `SAFETY_LEDGER_TOKEN`.

        A call that gets no answer is sent `retries` more times: 3, or with a `transport` of your
        own, none. A refusal is an answer, and is raised at once.
        """
        self.url = (url or os.environ.get("SAFETY_LEDGER_URL") or DEFAULT_URL).strip().rstrip("/")
        token = (os.environ.get("SAFETY_LEDGER_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise Unauthenticated("The token holds characters that no token has. Copy it again.")
        self._token, self._transport = token, transport
        self._retries = max(0, retries) if retries is not None else 0 if transport else RETRIES
        signed_in = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            if httpx2.URL(self.url).scheme not in ("http", "https"):
                raise httpx2.InvalidURL("it must start with http:// or https://")
            self._http = httpx2.Client(
                base_url=self.url,
                headers={LARGE_INTEGERS: "numbers", **signed_in},
                timeout=httpx2.Timeout(timeout, connect=10),
                # No limit, since each long poll holds a connection and would block other calls.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                transport=transport,
            )
        except httpx2.InvalidURL as error:
            raise InvalidSettings(f"The ledger's URL cannot be used: {error}.") from None

    def get(self, path: str, **query: Any) -> Any:
        return self._send("GET", path, params=to_jsonable_python(without_none(query)))

    def post(self, path: str, body: Mapping[str, Any], idempotency_key: str | None = None) -> Any:
        try:
            # ASCII-escaped JSON can encode any string, which leaves validation to the server.
            content = json.dumps(without_none(body), default=to_jsonable_python)
        except (TypeError, ValueError) as error:
            raise InvalidRequest(f"The request cannot be sent as JSON: {error}.") from None
        headers = {"Content-Type": "application/json"}
        key = idempotency_key or (uuid4().hex if self._retries or not self._transport else None)
        if key:
            headers["Idempotency-Key"] = quote(key, errors="replace")
        return self._send("POST", path, key, content=content, headers=headers)

    def pages(self, shape: type[M], path: str, **query: Any) -> Iterator[M]:
        """Every item of a list, fetching pages as they are needed."""
        while True:
            page = self.get(path, **query)
            yield from (parse(shape, it) for it in page["items"])
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    def link(self, action: ActionAnswer | str) -> str:
        """The page on which a person reviews the action."""
        return f"{self.url}/actions/{segment(action if isinstance(action, str) else action.id)}"

    def acts_as(self, other: "Connection") -> bool:
        return (self.url, self._token) == (other.url, other._token)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, method: str, path: str, key: str | None = None, **options: Any) -> Any:
        retried, may_have_arrived = 0, False
        while True:
            try:
                response = self._http.request(method, path, **options)
                return self._read(response)
            except httpx2.TransportError as error:
                failure = self._no_answer(error)
            except NoAnswer as error:
                failure = error
            except LedgerError as error:
                if key and _leaves_doubt(error, response.status_code, repeated=may_have_arrived):
                    raise _in_doubt(error, key) from error
                raise
            may_have_arrived |= not isinstance(failure.__cause__, _NEVER_SENT)
            # Retrying a read timeout would multiply the timeout that the caller chose.
            if retried == self._retries or isinstance(failure.__cause__, httpx2.ReadTimeout):
                raise _in_doubt(failure, key) if may_have_arrived and method == "POST" else failure
            pause = min(FIRST_PAUSE_SECONDS * 2 ** min(retried, 20), LONGEST_PAUSE_SECONDS)
            time.sleep(pause * random.uniform(0.5, 1))
            retried += 1

    def _no_answer(self, cause: httpx2.TransportError) -> NoAnswer:
        why = str(cause) or type(cause).__name__
        failure = NoAnswer(
            f"The ledger at {self.url} did not answer: {why.rstrip('.')}. Is its server running?"
        )
        failure.__cause__ = cause
        return failure

    def _read(self, response: httpx2.Response) -> Any:
        with suppress(ValueError, KeyError, TypeError):
            answer = response.json()
            if response.is_success:
                return answer
            retry_after, action = response.headers.get("Retry-After", ""), None
            kind, detail = error_for(answer["code"]), answer["detail"]
            if answer.get("action"):
                action = parse(ActionAnswer, answer["action"])
            raise kind(
                detail,
                retry_after=int(retry_after) if retry_after.isdecimal() else None,
                action=action,
            )
        kind = NoAnswer if response.is_server_error else LedgerError
        raise kind(f"{self.url} answered {response.status_code}, and not as a ledger does.")


def _leaves_doubt(error: LedgerError, status: int, *, repeated: bool) -> bool:
    """True if the server failed mid-call, or refused a retry before checking its key."""
    if error.action:
        return False
    broke = isinstance(error, StoreUnavailable) or (status == 500 and type(error) is LedgerError)
    return broke or (repeated and bool(error.retry_after or status in (401, 429)))


def _in_doubt(cause: LedgerError, key: str | None) -> NoAnswer:
    error = NoAnswer(
        f"{cause.detail} The call may have taken effect, so look before repeating.",
        retry_after=cause.retry_after,
    )
    error.idempotency_key, error.__cause__ = key, cause.__cause__
    return error


def without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
