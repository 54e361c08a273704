"""Processes that are forked from one which has imported the product, and so start at once."""

import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [f"safety_ledger.api.{name}" for name in ("root", "http.in_process", "cli.main")]
)


def run(function, arguments, env, *, input="", terminal=None):
    """As `subprocess.run`, with text. `terminal` is a device to use as the standard input."""
    with TemporaryDirectory() as name:
        streams = [Path(name, it) for it in ("in", "out", "err")]
        streams[0].write_text(input)
        paths = terminal or streams[0], *streams[1:]
        start = function, arguments, dict(env or os.environ), paths
        process = _FORKS.Process(target=_start, args=start)
        process.start()
        process.join(200)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, 200)
        printed = (path.read_text() for path in streams[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def command(*arguments):
    from safety_ledger.api.cli.main import main

    sys.argv = ["safety-ledger", *arguments]
    main()


def doomed(code, target, after, call):
    from safety_ledger.api.http.in_process import InProcess
    from safety_ledger.api.root import open_ledger

    owner, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(f"safety_ledger.{owner}")
    original, calls = getattr(owner, name), []

    def dying(*args, **kwargs):
        calls.append(1)
        if len(calls) != call:
            return original(*args, **kwargs)
        if after:
            original(*args, **kwargs)
        return os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, dying)
    client = InProcess(open_ledger()).client(os.environ["SAFETY_LEDGER_TOKEN"])
    exec(code, {"client": client, "os": os, "open_ledger": open_ledger})


def _start(function, arguments, env, paths):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    for number, path in enumerate(paths):
        flags = os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY | os.O_NOCTTY
        os.dup2(os.open(path, flags), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    function(*arguments)
