"""Cancel requests. A key is a backend's process ID and its signature, which any server checks."""

import hmac
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from .....application.ports.resource import ResourceConfig
from ..session.connection import Connection
from ..session.errors import own_errors
from ..session.pool import ResourcePool


def key_for(config: ResourceConfig, pid: bytes) -> bytes:
    return pid + hmac.digest(config.setup["key"].encode(), b"cancel" + pid, "sha256")[:4]


def cancel(config: ResourceConfig, agents: ResourcePool, key: bytes) -> bool:
    if not hmac.compare_digest(key, key_for(config, key[:4])):
        return False
    with own_errors(config), agents.connection() as db:
        db.run(f"SELECT pg_catalog.pg_cancel_backend({int.from_bytes(key[:4])})")
    return True


@contextmanager
def cancelled_after(db: Connection, seconds: float) -> Iterator[None]:
    """For a COMMIT, to which the server's own time limit does not apply."""

    def stop() -> None:
        with suppress(psycopg.Error):
            db.cancel_safe(timeout=5)

    timer = threading.Timer(seconds, stop)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
