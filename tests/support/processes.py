"""The product in processes of its own: the command, a server, and a worker that gets killed."""

import os
import pty
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

COMMAND = str(Path(sys.executable).with_name("safety-ledger"))


def cli(*arguments, env=None, typed=None, input=None):
    """`typed` is what a person types at a terminal. Without it there is no terminal."""
    command = [COMMAND, *map(str, arguments)]
    options = {"env": env, "capture_output": True, "text": True, "timeout": 200}
    if typed is None:
        return subprocess.run(command, input=input or "", **options)
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed.encode())
        return subprocess.run(command, stdin=terminal, **options)
    finally:
        os.close(keyboard)
        os.close(terminal)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def reserved_port():
    """A port that a server can listen on, and that nobody else is given while it is down."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def eventually(condition, seconds=90):
    for _ in range(seconds * 20):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("It never happened.")


@contextmanager
def server(env, *arguments):
    """Yields the URL of `safety-ledger serve`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = subprocess.Popen([COMMAND, "serve", "--port", str(port), *arguments], env=env)

    def ready():
        assert process.poll() is None, "The server ended."
        try:
            return httpx2.get(f"{url}/healthz").is_success
        except httpx2.TransportError:
            return False

    try:
        eventually(ready)
        yield url
    finally:
        process.terminate()
        process.wait(60)


_DOOMED = """
import os, pkgutil, signal
from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger

owner, _, name = {target!r}.rpartition(".")
owner = pkgutil.resolve_name("safety_ledger." + owner)
original, calls = getattr(owner, name), []

def doomed(*args, **kwargs):
    calls.append(1)
    if len(calls) != {call}:
        return original(*args, **kwargs)
    if {after}:
        original(*args, **kwargs)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, doomed)
client = InProcess(open_ledger()).client(os.environ["SAFETY_LEDGER_TOKEN"])
{code}
"""


def killed(env, code, target, *, after=False, call=1):
    """Run `code`, which has a `client`, and SIGKILL it before or after a call of `target`."""
    script = _DOOMED.format(target=target, code=code, after=after, call=call)
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, f"It never reached {target}. {done.stderr}"
