"""Sends one request, and reports whether it took effect, did not, or may have."""

import json
import time
from dataclasses import dataclass
from typing import Any

import httpx2

from ....application.ports.resource import Unknowable
from ....domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from ....domain.plain_data import require_plain
from .rendering import Rendered

MAX_REPLY_BYTES = 2**20
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_MALFORMED = httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeError


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any
    whole: bool


class Sender:
    """No message quotes a URL or a header, since either may hold a secret."""

    def __init__(self) -> None:
        self._http = httpx2.Client(follow_redirects=False)

    def change(self, request: Rendered, idempotency_key: str, seconds: float) -> Any:
        """The reply's body. A `LedgerError` means that the service did nothing."""
        reply = self._send(request, {"Idempotency-Key": idempotency_key}, seconds)
        if reply.status == 429:
            raise ResourceUnavailable(
                "The service answered 429: too many requests.", retry_after=30
            )
        if 400 <= reply.status < 500 and reply.status != 408:
            raise InvalidOperation(
                f"The service refused, with {reply.status}: {str(reply.body)[:500]}"
            )
        if not 200 <= reply.status < 300:
            raise Unknowable(f"The service answered {reply.status}, and may or may not have acted.")
        return reply.body

    def read(self, request: Rendered, seconds: float) -> Any:
        """None where the thing does not exist."""
        try:
            reply = self._send(request, {}, seconds)
        except Unknowable as error:
            raise ResourceUnavailable(
                f"The state could not be read. {error}", retry_after=5
            ) from None
        if reply.status in (404, 410):
            return None
        if not reply.whole:
            raise InvalidOperation(f"The state is over {MAX_REPLY_BYTES:,} bytes.")
        if not 200 <= reply.status < 300:
            passing = reply.status >= 500 or reply.status in (408, 429)
            kind = ResourceUnavailable if passing else InvalidOperation
            raise kind(f"The service answered {reply.status} when asked for the state.")
        return reply.body

    def close(self) -> None:
        self._http.close()

    def _send(self, request: Rendered, headers: dict[str, str], seconds: float) -> Reply:
        deadline, data = time.monotonic() + seconds, bytearray()
        try:
            with self._http.stream(
                request.method,
                request.url,
                headers=request.headers | headers,
                json=request.body,
                timeout=seconds,
            ) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        return Reply(response.status_code, None, whole=False)
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("The reply is too slow.")
                return Reply(response.status_code, _parsed(bytes(data)), whole=True)
        except _NEVER_SENT as error:
            cause = type(error).__name__
            raise ResourceUnavailable(
                f"The service cannot be reached ({cause}).", retry_after=5
            ) from None
        except _MALFORMED:
            raise InvalidOperation(
                "The tool's URL or headers do not make a valid request."
            ) from None
        except httpx2.TimeoutException:
            raise Unknowable(f"The service did not answer within {seconds:g} seconds.") from None
        except httpx2.HTTPError as error:
            raise Unknowable(f"The connection broke ({type(error).__name__}).") from None


def _parsed(data: bytes) -> Any:
    try:
        body = json.loads(data)
        require_plain(body, "The reply")
    except (ValueError, RecursionError, LedgerError):
        return data.decode(errors="replace").replace("\0", "\ufffd") or None
    return body
