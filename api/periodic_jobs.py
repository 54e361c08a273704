"""Runs the ledger's periodic jobs, each in its own thread."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ..domain.errors import LedgerError

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1.0
SHUTDOWN_SECONDS = 30


@contextmanager
def running(periodic_jobs: Iterable[Callable[[], None]]) -> Iterator[None]:
    stop = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(c, stop), daemon=True) for c in periodic_jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(SHUTDOWN_SECONDS)


def _repeat(job: Callable[[], None], stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            job()
        except LedgerError as error:
            log.warning("%s will be tried again: %s", job.__qualname__, error.code)
        except Exception:
            log.exception("%s failed, and will be tried again.", job.__qualname__)
        stop.wait(PAUSE_SECONDS)
