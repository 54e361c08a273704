"""Posts one notice. No message quotes the URL or the secret."""

import json
import logging
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from threading import local

import httpx2
from standardwebhooks import Webhook

from ...domain.errors import LedgerError
from ..settings.environment import with_variables
from ..settings.notifications import Destination, checked_url, key_in
from .formats import as_slack, as_webhook
from .notices import Notice

_ABOUT_THE_BODY = (400, 413, 422)
_posting = local()

# The library logs each URL that it calls, and a Slack URL is a secret.
logging.getLogger("httpx2").addFilter(lambda _: not getattr(_posting, "now", False))


@dataclass(frozen=True)
class Failure:
    cause: str
    wait_seconds: int = 0
    """From Retry-After."""
    is_about_the_notice: bool = False
    is_gone: bool = False
    """The receiver has asked for no more."""


def url_of(to: Destination) -> str:
    return with_variables(to.url.get_secret_value()).strip()


def post(to: Destination, id: str, notice: Notice, link: str, now: datetime) -> Failure | None:
    body = json.dumps((as_slack if to.format == "slack" else as_webhook)(notice, link))
    headers = {"content-type": "application/json", "user-agent": "safety-ledger"}
    try:
        url = checked_url(url_of(to))
        if to.secret:
            key = key_in(with_variables(to.secret.get_secret_value()).strip())
            headers["webhook-id"], headers["webhook-timestamp"] = id, str(int(now.timestamp()))
            headers["webhook-signature"] = Webhook(key).sign(id, now, body)
    except LedgerError as error:
        return Failure(error.detail)
    except ValueError as error:
        return Failure(f"The value of its variable {error}.")
    _posting.now = True
    try:
        # Streamed and left unread, so that an endless reply costs nothing.
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=to.timeout_seconds
        ) as reply:
            return _failure_in(reply, now)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return Failure(f"It cannot be reached ({type(error).__name__}).")
    finally:
        _posting.now = False


def _failure_in(reply: httpx2.Response, now: datetime) -> Failure | None:
    if reply.is_success:
        return None
    return Failure(
        f"It answered {reply.status_code}.",
        _seconds_in(reply.headers.get("retry-after", ""), now),
        reply.status_code in _ABOUT_THE_BODY,
        reply.status_code == httpx2.codes.GONE,
    )


def _seconds_in(retry_after: str, now: datetime) -> int:
    """It is a number of seconds, or a date."""
    if retry_after.isdecimal():
        return int(retry_after[:9])
    try:
        then = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    return max(0, math.ceil((then.replace(tzinfo=then.tzinfo or UTC) - now).total_seconds()))
