"""Trying again: after a version conflict, while waiting, and in the next round of a timer."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ...domain.errors import (
    CircuitOpen,
    Frozen,
    LedgerError,
    ModelNotConfigured,
    RateLimited,
    ResourceUnavailable,
    StoreUnavailable,
)
from ..ports.store import VersionConflict

log = logging.getLogger(__name__)
T = TypeVar("T")
MAX_CONFLICTS_IN_A_ROW = 50
_TRANSIENT = (
    Frozen, CircuitOpen, RateLimited, ResourceUnavailable, StoreUnavailable, ModelNotConfigured
)  # fmt: skip


def retry_on_conflict(load_change_and_save: Callable[[], T]) -> T:
    """Call the function again whenever another writer saves the same aggregate first."""
    for _ in range(MAX_CONFLICTS_IN_A_ROW):
        try:
            return load_change_and_save()
        except VersionConflict:
            continue
    raise StoreUnavailable("Too many writers are changing this at once. Try again.", retry_after=1)


def poll_with_backoff(seconds: float) -> Iterator[None]:
    """Yield until the pauses add up to this long. It reads no clock, so a frozen one is fine."""
    pause = 0.005
    while seconds > 0:
        yield
        time.sleep(pause)
        seconds -= pause
        pause = min(pause * 1.5, 0.25)


def is_transient(error: LedgerError) -> bool:
    """Whether the same call may succeed later."""
    return bool(error.retry_after) or isinstance(error, _TRANSIENT)


@contextmanager
def retried_next_round(what: str) -> Iterator[None]:
    """Log and swallow one item's failure, so that a periodic job goes on to the other items."""
    try:
        yield
    except StoreUnavailable:
        raise
    except VersionConflict:
        log.debug("%s was taken up by another worker.", what)
    except LedgerError as error:
        log.info("%s is left for later: %s", what, error.code)
    except Exception:
        log.exception("%s failed, and is left for later.", what)
