"""Two servers, each started again as soon as it dies, and the tally of what killed them."""

import signal
import threading
import time
from collections import Counter
from multiprocessing.connection import wait

from support.forks import FORKS

from . import server
from .server import KILL, SAFE, STALL, STALL_SECONDS, STORE_WAS_DOWN
from .steps import STEPS

AT_RANDOM = "at a random moment"


class Fleet:
    def __init__(self, variables, ports, log, sabotage):
        self._variables, self._log, self._sabotage = variables, log, sabotage
        self._ports, self._running = ports, {}
        self._wires, self._wiring = FORKS.RawArray("b", len(STEPS)), threading.Lock()
        self.kills, self.crashes = Counter(), []

    def start(self):
        """Makes the ledger, starts the servers, and returns an admin's token."""
        tokens, theirs = FORKS.Pipe(duplex=False)
        maker = FORKS.Process(target=server.make_admin, args=(self._variables, self._log, theirs))
        maker.start()
        maker.join()
        if maker.exitcode:
            raise RuntimeError(f"The ledger could not be made.\n{self._log.read_text()}")
        for port in self._ports:
            self._start(port)
        return tokens.recv()

    def arm(self, steps):
        """The next server to reach one of these, and no other step, dies there."""
        with self._wiring:
            for at, step in enumerate(STEPS):
                if self._wires[at] != STALL:
                    self._wires[at] = KILL if step in steps else SAFE

    def stall(self, step, seconds):
        """Holds up the next worker to reach it. Whether one did, in that time."""
        at, deadline = STEPS.index(step), time.monotonic() + seconds
        with self._wiring:
            self._wires[at] = STALL
        while self._wires[at] == STALL and time.monotonic() < deadline:
            time.sleep(0.02)
        reached, self._wires[at] = self._wires[at] != STALL, SAFE
        if reached:
            time.sleep(STALL_SECONDS)
        return reached

    def kill_one(self, chance):
        self._running[chance.choice(self._ports)][0].kill()

    def tend(self, seconds):
        """Waits for a server to end, and starts another in its place."""
        ended = wait([process.sentinel for process, _ in self._running.values()], seconds)
        for port, (process, reports) in list(self._running.items()):
            if process.sentinel in ended:
                del self._running[port]
                self._bury(process, reports)
                self._start(port)

    def close(self):
        while self._running:
            _, (process, reports) = self._running.popitem()
            process.kill()
            process.join()
            reports.close()

    def _start(self, port):
        reports, theirs = FORKS.Pipe(duplex=False)
        arguments = (self._variables, port, self._log, self._wires, theirs, self._sabotage)
        process = FORKS.Process(target=server.serve, args=arguments, daemon=True)
        with theirs:
            process.start()
        self._running[port] = process, reports

    def _bury(self, process, reports):
        process.join()
        with reports:
            try:
                cause = reports.recv()
            except EOFError:
                cause = AT_RANDOM
        if process.exitcode == -signal.SIGKILL:
            self.kills[cause] += 1
        else:
            time.sleep(0.1)
            if process.exitcode != STORE_WAS_DOWN:
                self.crashes.append(f"A server ended by itself, with status {process.exitcode}.")
        process.close()
