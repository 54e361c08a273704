"""Carries connections to a loopback port, and breaks them at a chosen message."""

import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass
class Snare:
    """Breaks the first connection on which these bytes travel in this direction."""

    direction: str
    """`request` or `answer`."""
    holding: bytes
    late_by: float | None = None
    """The message still arrives, this long after its sender was cut off. By default it is lost."""
    sprung: threading.Event = field(default_factory=threading.Event)


class Relay:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._ends, self._snare, self._lock = set(), None, threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def catch(self, snare, seconds):
        """Whether it broke a connection in that time."""
        self._snare = snare
        snare.sprung.wait(seconds)
        with self._lock:
            self._snare = None
        return snare.sprung.is_set()

    def cut_all(self):
        """Whether there were any."""
        ends = list(self._ends)
        _cut(*ends)
        return bool(ends)

    def close(self):
        _cut(self._listener)
        self._listener.close()
        self.cut_all()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends |= {near, far}
            back = threading.Thread(target=self._carry, args=(far, near, "answer"), daemon=True)
            back.start()
            self._carry(near, far, "request")
            back.join()
            self._ends -= {near, far}

    def _carry(self, source, sink, direction):
        spelt_out = _CommitSpeller()
        with suppress(OSError):
            while data := source.recv(2**16):
                if snare := self._spring(direction, spelt_out(data)):
                    _cut(source)
                    if snare.late_by is not None:
                        time.sleep(snare.late_by)
                        sink.sendall(data)
                    break
                sink.sendall(data)
        _cut(source, sink)

    def _spring(self, direction, data):
        with self._lock:
            snare = self._snare
            if snare is None or snare.direction != direction or snare.holding not in data:
                return None
            self._snare = None
            snare.sprung.set()
            return snare


class _CommitSpeller:
    """PostgreSQL's protocol gives a prepared statement's text once, and after that its name."""

    _names = ()

    def __call__(self, data):
        if b"\0COMMIT\0" in data:
            self._names += tuple(b"\0%b\0" % it for it in re.findall(rb"(\w+)\0COMMIT\0", data))
        return data + b"COMMIT" if any(name in data for name in self._names) else data


def _cut(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
