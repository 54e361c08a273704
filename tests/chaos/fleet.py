"""Two servers, each started again as soon as it dies, and the tally of what killed them."""

import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager
from multiprocessing.connection import wait

from support.forks import FORKS

from . import server
from .server import KILL, SAFE, STALL, STALL_SECONDS, STORE_WAS_DOWN
from .steps import STEPS

AT_RANDOM = "at a random moment"


class Killed(Exception):
    """A command was killed at a step."""


class Fleet:
    def __init__(self, variables, ports, log, sabotage):
        """`ports` has each server's own, with that of its gateway or None."""
        self.variables, self._log, self._sabotage = variables, log, sabotage
        self._ports, self._running = ports, {}
        self._must_stop, self._has_stopped = threading.Event(), threading.Event()
        # Starting a process polls all the others, and two threads cannot both read an exit status.
        self._polling = threading.Lock()
        self._wires, self._wiring = FORKS.RawArray("b", len(STEPS)), threading.Lock()
        self.kills, self.crashes = Counter(), []

    def start(self):
        """Makes the ledger, starts the servers, and returns an admin's token."""
        tokens, theirs = FORKS.Pipe(duplex=False)
        maker = FORKS.Process(target=server.make_admin, args=(self.variables, self._log, theirs))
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
        self._running[chance.choice(list(self._ports))][0].kill()

    def tend(self, seconds):
        """Waits for a server to end, and starts another in its place."""
        if self._must_stop.is_set():
            self.close()
            self._has_stopped.set()
        elif not self._running:
            for port in self._ports:
                self._start(port)
        ended = wait([process.sentinel for process, _ in self._running.values()], seconds)
        for port, (process, reports) in list(self._running.items()):
            if process.sentinel in ended:
                del self._running[port]
                self._bury(process, reports)
                self._start(port)

    @contextmanager
    def stopped(self):
        """No server runs in this block. Another thread must be tending them."""
        self._has_stopped.clear()
        self._must_stop.set()
        try:
            if not self._has_stopped.wait(60):
                raise TimeoutError("The servers were not stopped.")
            yield
        finally:
            self._must_stop.clear()

    def run(self, command, *arguments, **variables):
        """One of `commands.py`, in a process that has the servers' tripwires."""
        process, reports = self._fork(server.run, variables, command, *arguments)
        wait([process.sentinel])
        if isinstance(result := self._bury(process, reports), list):
            return result[0]
        raise Killed

    def close(self):
        while self._running:
            _, (process, reports) = self._running.popitem()
            with self._polling, reports:
                process.kill()
                process.join()

    def _start(self, port):
        self._running[port] = self._fork(server.serve, {}, port, self._ports[port])

    def _fork(self, target, variables, *more):
        reports, theirs = FORKS.Pipe(duplex=False)
        arguments = self.variables | variables, self._log, self._wires, theirs, self._sabotage
        process = FORKS.Process(target=target, args=(*arguments, *more), daemon=True)
        with self._polling, theirs:
            process.start()
        return process, reports

    def _bury(self, process, reports):
        """Returns its last report."""
        with self._polling:
            process.join()
            status = process.exitcode
            process.close()
        with reports:
            try:
                cause = reports.recv()
            except EOFError:
                cause = AT_RANDOM
        if status == -signal.SIGKILL:
            self.kills[cause] += 1
        elif status:
            time.sleep(0.1)
            if status != STORE_WAS_DOWN:
                self.crashes.append(f"A process ended by itself, with status {status}.")
        return cause
