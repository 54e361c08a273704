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

from . import forks

COMMAND = str(Path(sys.executable).with_name("safety-ledger"))


def cli(*arguments, env=None, typed=None, input=None):
    """`typed` is what a person types at a terminal. Without it there is no terminal."""
    arguments = [*map(str, arguments)]
    if any(name.startswith("PYTHON") for name, _ in (env or {}).items() - os.environ.items()):
        # Only an interpreter that is starting reads those.
        return subprocess.run([COMMAND, *arguments], env=env, capture_output=True, text=True)
    if typed is None:
        return forks.run(forks.command, arguments, env, input=input or "")
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, typed.encode())
        return forks.run(forks.command, arguments, env, terminal=os.ttyname(terminal))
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
    process = subprocess.Popen([COMMAND, "serve", "--port", str(port), *arguments], env=env)
    try:
        yield _once_ready(port, lambda: process.poll() is None)
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def forked_server(env):
    """As `server`, and much quicker, for a test that is not about how the interpreter starts."""
    port = free_port()
    process = forks.start(forks.command, ["serve", "--port", str(port)], env)
    try:
        yield _once_ready(port, process.is_alive)
    finally:
        process.terminate()
        process.join(60)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired("serve", 60)


def _once_ready(port, is_alive):
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert is_alive(), "The server ended."
        try:
            return http.get(f"{url}/healthz").is_success
        except httpx2.TransportError:
            return False

    with httpx2.Client() as http:
        eventually(ready)
    return url


def killed(env, code, target, *, after=False, call=1):
    """Run `code`, which has a `client`, and SIGKILL it before or after a call of `target`."""
    done = forks.run(forks.doomed, (code, target, after, call), env)
    assert done.returncode == -signal.SIGKILL, f"It never reached {target}. {done.stderr}"
