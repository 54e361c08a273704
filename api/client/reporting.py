"""Tells the ledger what became of a call, or a compensation, that this process has claimed."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from uuid import uuid4

from pydantic_core import to_jsonable_python

from ...domain.errors import InvalidRequest, LedgerError, TooLarge
from .errors import NoAnswer, NothingChanged

if TYPE_CHECKING:
    from .client import Client

log = logging.getLogger("safety_ledger")

T = TypeVar("T")
Harmless = tuple[type[BaseException], ...]

NOT_KEPT = {"safety_ledger": "not_kept"}
"""Recorded in place of undo data that the ledger refused, since None can be undo data too."""
REPORT_TRIES = 4
LONGEST_PAUSE_SECONDS = 5


def report_done(client: "Client", id: str, result: Any = None, undo_data: Any = None) -> None:
    """Must not raise: the tool has already run, and an error would make its caller retry."""
    plain = _plain(result)
    for lost, kept in (
        (None, {"result": plain, "undo_data": undo_data}),
        ("result", {"undo_data": undo_data}),
        ("undo data", {"result": plain, "undo_data": NOT_KEPT}),
        ("result or undo data", {"undo_data": NOT_KEPT}),
    ):
        detail = lost and f"The ledger could not keep its {lost}."
        with suppress(InvalidRequest, TooLarge):
            _report(client, id, "done", **kept, detail=detail)
            if detail:
                log.warning("Action %s is done. %s", id, detail)
            return


def report_raised(client: "Client", id: str, error: BaseException, harmless: Harmless) -> None:
    """Report `unknown`, unless the tool's author declared that this error changes nothing."""
    detail = as_message(f"{type(error).__name__}: {error}")
    if isinstance(error, (NothingChanged, *harmless)):
        _report(client, id, "failed", detail=detail)
        return
    _report(client, id, "unknown", detail=detail)
    error.add_note(
        "It may have taken effect, so its outcome is recorded as unknown. "
        f"A person settles it at {client.link(id)}"
    )


async def run_shielded(function: Callable[..., T], *args: Any) -> T:
    """Run in a thread, to completion even if the awaiting task is cancelled."""
    return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, function, *args))


def as_message(words: str) -> str:
    """Truncate and escape text so that the ledger accepts it as a message."""
    return words[:2_000].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _report(
    client: "Client", id: str, outcome: Literal["done", "failed", "unknown"], **more: Any
) -> None:
    # All tries share a key, or a late retry could be mistaken for a compensation's report.
    key = uuid4().hex
    for tries_left in reversed(range(REPORT_TRIES)):
        try:
            client.report(id, outcome, **more, idempotency_key=key)
            return
        except (InvalidRequest, TooLarge):
            raise
        except LedgerError as error:
            if tries_left and (error.retry_after or isinstance(error, NoAnswer)):
                time.sleep(min(error.retry_after or LONGEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS))
                continue
            words = "Action %s ended as '%s', but the ledger was not told, and will call it unknown"
            log.error(f"{words}: %s", id, outcome, error)
            return


def _plain(value: Any) -> Any:
    """As JSON, without using up an iterator that the tool's caller has yet to read."""
    try:
        return json.loads(json.dumps(value, default=_encode), parse_constant=str)
    except Exception:
        return as_message(f"<{type(value).__name__}>")


def _encode(value: object) -> Any:
    if hasattr(value, "__next__"):
        return repr(value)
    return to_jsonable_python(value, bytes_mode="base64", fallback=repr)
