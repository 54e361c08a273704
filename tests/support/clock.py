"""Stops the ledger's clock alone, so that sockets and threads keep their real timeouts."""

from datetime import UTC, datetime, timedelta

from safety_ledger.application.ports.clock import Clock


class StoppedClock:
    def __init__(self, monkeypatch):
        self.now = datetime.now(UTC)
        monkeypatch.setattr(Clock, "now", lambda _: self.now)

    def tick(self, seconds):
        self.now += timedelta(seconds=seconds)
