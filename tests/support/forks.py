"""Processes that are forked from one which has imported the product, and so start at once."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import subprocess
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

PRELOADED = [
    "anyio._backends._asyncio",
    "eventsourcing.popo",
    "httpcore2",
    "rich.table",
    "rich.console",
    "uvicorn.lifespan.on",
    "uvicorn.loops.auto",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
    *(
        f"safety_ledger.{module}"
        for module in (
            "api.cli.main",
            "api.console.site",
            "api.http.in_process",
            "api.server.serve",
            "api.mcp.over_http",
            "infrastructure.resources.folder.kind",
            "infrastructure.resources.postgres.kind",
            "infrastructure.resources.sqlite.kind",
            "infrastructure.resources.tools.http_tools",
            "infrastructure.resources.tools.kind",
            "infrastructure.database.postgres.engine",
            "infrastructure.store.leases.advisory",
        )
    ),
]
"""A process has one parent for all its forks, so this is the one list of what that imports."""

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(PRELOADED)


def run(function, arguments, env, *, input="", terminal=None):
    """As `subprocess.run`, with text. `terminal` is a device to use as the standard input."""
    with TemporaryDirectory() as name:
        streams = [Path(name, it) for it in ("in", "out", "err")]
        streams[0].write_text(input)
        paths = terminal or streams[0], *streams[1:]
        start = function, arguments, dict(env or os.environ), paths
        process = FORKS.Process(target=_start, args=start)
        process.start()
        process.join(200)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, 200)
        printed = (path.read_text() for path in streams[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def start(function, arguments, env):
    """A process that is left running. It writes where this one does."""
    outputs = [Connection(os.dup(number), readable=False) for number in (1, 2)]
    process = FORKS.Process(target=_start_beside, args=(function, arguments, dict(env), outputs))
    with outputs[0], outputs[1]:
        process.start()
    return process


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


def _enter(env):
    gc.freeze()  # Or else a collection would copy every page that it shares with its parent.
    os.environ.clear()
    os.environ.update(env)
    time.tzset()


def _start_beside(function, arguments, env, outputs):
    _enter(env)
    for number, output in enumerate(outputs, 1):
        os.dup2(output.fileno(), number)
    function(*arguments)


def _start(function, arguments, env, paths):
    _enter(env)
    for number, path in enumerate(paths):
        flags = os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY | os.O_NOCTTY
        os.dup2(os.open(path, flags), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    function(*arguments)
