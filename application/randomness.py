"""Random bytes for salts and IDs, drawn from the system a page at a time.

Each call to the system gives up the interpreter's lock, which among busy threads costs many times
the call itself. Tokens and keys are not drawn from here.
"""

import os
import threading
from io import BytesIO
from uuid import UUID

_PAGE = 4_096


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.page = BytesIO()


_this_thread = _ThisThread()
os.register_at_fork(after_in_child=lambda: _this_thread.page.truncate(0))


def random_bytes(count: int) -> bytes:
    while len(drawn := _this_thread.page.read(count)) < count:
        _this_thread.page = BytesIO(os.urandom(max(count, _PAGE)))
    return drawn


def random_id() -> str:
    return str(UUID(bytes=random_bytes(16), version=4))
