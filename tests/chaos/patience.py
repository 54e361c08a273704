"""Bounds every wait, and ends them all when the campaign is interrupted."""

import threading
import time


class Patience:
    def __init__(self):
        self._lost = threading.Event()

    def tries(self, pause, seconds=60):
        deadline = time.monotonic() + seconds
        yield
        while not self._lost.wait(pause) and time.monotonic() < deadline:
            yield

    def lose(self):
        self._lost.set()
