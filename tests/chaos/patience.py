"""Bounds every wait, and ends them all when the campaign is interrupted."""

import threading
import time


class Patience:
    def __init__(self):
        self._lost, self._renewed = threading.Event(), time.monotonic()

    def tries(self, pause, seconds=60):
        began = time.monotonic()
        yield
        while not self._lost.wait(pause) and time.monotonic() < max(began, self._renewed) + seconds:
            yield

    def renew(self):
        """While faults go on, nothing is late."""
        self._renewed = time.monotonic()

    def lose(self):
        self._lost.set()
