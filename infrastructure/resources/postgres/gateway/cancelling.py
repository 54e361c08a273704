"""Cancel requests. A key is a backend's process ID and its signature, which any server checks."""

import hmac

from .....application.ports.resource import ResourceConfig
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
