"""Every fault but a kill. One is counted only if it met something to break."""

import time
from collections import Counter
from functools import partial

from .relay import Snare

WAIT_SECONDS = 1.5
"""How long a fault waits for something to break."""
PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 8
"""Pauses grow once a fault has had its turns, so that a long campaign gets work done."""
STORE_FULL = "disk full: the store refused a write"
FILES_FULL = "disk full: the journal's files refused a write"

_COMMIT_DONE = b"C\0\0\0\x0bCOMMIT\0"
_DATABASE_SNARES = {
    "a commit is lost on its way": partial(Snare, "request", b"COMMIT"),
    "a commit arrives after its sender was cut off": partial(Snare, "request", b"COMMIT", 0.3),
    "the answer to a commit is lost": partial(Snare, "answer", _COMMIT_DONE),
}
_HTTP_SNARES = {
    "a request is lost": partial(Snare, "request", b"POST "),
    "an answer is lost": partial(Snare, "answer", b"HTTP/1."),
}


class Outages:
    def __init__(self, stage, chance):
        self._stage, self._chance = stage, chance
        self._faults = dict(self._possible())
        self.counts = Counter(dict.fromkeys(self._faults, 0))

    def strike(self, is_ending, calm):
        """Each in turn, until `calm` is set. Near the end, only those that have yet to happen."""
        while not calm.is_set():
            for name in self._chance.sample(list(self._faults), len(self._faults)):
                if not (calm.is_set() or (is_ending() and self.counts[name])):
                    struck = self._faults[name]()
                    self.counts[name] += struck
                    hurry = struck and is_ending()
                    longest = min(PAUSE_SECONDS * max(1, self.counts[name]), LONGEST_PAUSE_SECONDS)
                    calm.wait(0.1 if hurry else self._chance.uniform(0.1, longest))
            calm.wait(0.1)

    def _possible(self):
        stage = self._stage
        if stage.postgres:
            for mode in ("fast", "immediate"):
                yield f"PostgreSQL restarts: {mode} stop", partial(self._restart, mode)
        for link, relays in stage.relays.items():
            snares = _HTTP_SNARES if link.endswith(("server", "tool")) else _DATABASE_SNARES
            for what, snare in snares.items():
                yield f"{link}: {what}", partial(self._snare, relays, snare)
            if not link.endswith("tool"):  # Its connections last only for one call.
                yield f"{link}: every connection drops", partial(self._cut, relays)
        if stage.volumes:
            yield STORE_FULL, partial(self._fill, "store")
            yield FILES_FULL, partial(self._fill, "files")
        yield "a worker stalls for longer than its claim", self._stall

    def _restart(self, mode):
        self._stage.postgres.stop(mode)
        time.sleep(self._chance.uniform(0, 0.3))
        self._stage.postgres.start()
        return True

    def _snare(self, relays, snare):
        return self._chance.choice(relays).catch(snare(), WAIT_SECONDS)

    def _cut(self, relays):
        return sum(relay.cut_all() for relay in relays) > 0

    def _fill(self, victim):
        """A few pages are left, so that it is not always an attempt's first write that fails."""
        told, deadline = self._stage.witness.disk_full, time.monotonic() + WAIT_SECONDS
        before = told[victim]
        self._stage.volumes[victim].fill(pages_left=self._chance.randrange(3))
        try:
            while told[victim] == before and time.monotonic() < deadline:
                time.sleep(0.02)
            time.sleep(self._chance.uniform(0, 0.3))
        finally:
            self._stage.volumes[victim].make_room()
        return told[victim] > before

    def _stall(self):
        attempts = ("execution", "compensation")
        steps = [it for it in self._stage.steps if it.startswith(attempts) and it.endswith(")")]
        return self._stage.fleet.stall(self._chance.choice(steps), WAIT_SECONDS)
