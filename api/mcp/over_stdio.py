"""`safety-ledger mcp`: MCP on standard input and output, for as long as they stay open."""

import io
import select
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, cast

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ...domain.errors import InvalidSettings, LedgerError
from ...domain.principal import LOCAL_AGENT, Caller
from ...infrastructure.settings.environment import Environment
from ...infrastructure.settings.home import home_from_environment
from ...infrastructure.settings.mcp import Wrapped, read_mcp_settings
from ..client.client import Client
from .principal import require_agent
from .proxy import first_error, proxy_server, resource_for
from .roots import may_have_roots
from .server import Agent, ledger_server

_FIRST_MESSAGE_SECONDS = 2


def serve_ledger(run_id: str | None) -> None:
    with _agents_client() as client:
        agent = Agent(client, run_id)
        _serve(nullcontext(ledger_server(lambda _: agent)))


def serve_proxy(
    command: Sequence[str], resource: str | None, file: Path | None, run_id: str | None
) -> None:
    path = file or Environment().home / "safety-ledger.toml"
    settings = read_mcp_settings(path.expanduser(), required=file is not None)
    with _agents_client() as client:
        resource = resource_for(client, resource)
        if file and resource not in settings.wrap:
            raise InvalidSettings(f"{file} has no table [mcp.wrap.{resource}]. Add one.")
        wrapped = settings.wrap.get(resource, Wrapped())
        offers_roots = may_have_roots(_first_message())
        _serve(proxy_server(client, command, resource, wrapped, run_id, offers_roots=offers_roots))


def _first_message() -> bytes:
    """Peeks at it, since the wrapped server is told the client's capabilities as it starts."""
    with suppress(OSError):
        waiting = cast(io.BufferedReader, sys.stdin.buffer)
        if select.select([waiting], [], [], _FIRST_MESSAGE_SECONDS)[0]:
            return waiting.peek().partition(b"\n")[0]
    return b""


def _serve(opened: AbstractAsyncContextManager[Server[Any]]) -> None:
    async def serve() -> None:
        async with opened as server:
            # The SDK would open the input anew, without what `_first_message` has buffered.
            lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8", errors="replace")
            async with stdio_server(anyio.wrap_file(lines)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

    try:
        anyio.run(serve)
    except ExceptionGroup as group:
        if isinstance(error := first_error(group), LedgerError):
            raise error from None
        raise


@contextmanager
def _agents_client() -> Iterator[Client]:
    """With no token it is the agent `local`, and never the person at the keyboard."""
    environment = Environment()
    token = environment.token.get_secret_value() if environment.token else ""
    with Client(environment.url, token) if environment.url else _local_client(token) as client:
        me = client.me()
        require_agent(me.name, me.role)
        yield client


@contextmanager
def _local_client(token: str) -> Iterator[Client]:
    from ...infrastructure.settings.file import read_settings
    from .. import periodic_jobs
    from ..root import open_ledger
    from .routes import AsyncInProcess

    # There may be no server, and scheduled actions and recovery must go on without one.
    with open_ledger() as ledger, periodic_jobs.running([ledger.recovery.catch_up]):
        console = read_settings(home_from_environment()).notifications.console_url
        yield AsyncInProcess(ledger, Caller.built_in(LOCAL_AGENT)).client_at(console, token)
