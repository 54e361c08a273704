"""`demo --serve`: the console on a scratch ledger, with an agent that goes on working."""

import os
import signal
import socket
import sys
import tempfile
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ....domain.errors import InvalidSettings, LedgerError
from ...root import open_ledger
from ...server.serve import serve
from ..output import say
from .company import Clock, Company

HOST = "127.0.0.1"
SECONDS_BETWEEN_PROPOSALS = 45


def serve_demo(port: int) -> None:
    port, clock = _free(port), Clock()
    # Uvicorn re-raises SIGTERM after stopping. Exit normally so that the folder is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.environ.setdefault("SAFETY_LEDGER_LOG_LEVEL", "warning")  # Or the link scrolls away.
    with (
        tempfile.TemporaryDirectory(prefix="safety-ledger-demo-") as scratch,
        open_ledger(Path(scratch, "home"), clock=clock) as ledger,
    ):
        company, site = Company(ledger, clock, Path(scratch)), f"http://{HOST}:{port}"
        company.play()

        def link() -> str:
            return f"{site}/sign-in/{ledger.sessions.link_for(company.admin_token)}"

        say("\n── The console, on a made-up company's ledger. Ctrl+C removes it", "bold cyan")
        say(f"  Sign in once with {link()}", "bold")
        say(f"  export SAFETY_LEDGER_URL={site} SAFETY_LEDGER_TOKEN={company.admin_token}")
        jobs = [*ledger.periodic_jobs, _keeps_proposing(company)]
        if _has_a_desktop():
            jobs.append(_opens_once(port, link()))
        serve(replace(ledger, periodic_jobs=jobs), HOST, port)


def _free(port: int) -> int:
    """Check the port before the link is printed, and resolve port 0 to a real one."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        raise InvalidSettings(f"Port {port} cannot be used. Choose another with --port.") from None


def _keeps_proposing(company: Company) -> Callable[[], None]:
    contacts, due = list(range(65, 81)), time.monotonic() + SECONDS_BETWEEN_PROPOSALS

    def propose() -> None:
        nonlocal due
        if contacts and time.monotonic() >= due:
            due = time.monotonic() + SECONDS_BETWEEN_PROPOSALS
            with suppress(LedgerError):  # The visitor may have frozen the ledger, or the agent.
                company.ask_about(contacts.pop(0))

    return propose


def _has_a_desktop() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    has_display = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
    return sys.stdout.isatty() and (sys.platform == "darwin" or has_display)


def _opens_once(port: int, link: str) -> Callable[[], None]:
    links = [link]

    def open_browser() -> None:
        if links:
            with suppress(OSError), socket.create_connection((HOST, port), 1):
                webbrowser.open(links.pop())

    return open_browser
