"""The MCP SDK's own client, for tests that are not async."""

import re
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx2
import mcp
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

from support.processes import COMMAND


def text_of(result):
    return "\n".join(part.text for part in result.content)


def field(name, text):
    return re.search(rf'{name}: "?([\w-]+)', text)[1]


class Host:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def ask(self, method, *args):
        return self.portal.call(partial(getattr(self.client, method), *args))

    def call(self, tool, /, **arguments):
        return self.ask("call_tool", tool, arguments)

    def say(self, tool, /, **arguments):
        return text_of(self.call(tool, **arguments))

    def begin(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)


@contextmanager
def over_stdio(env, *arguments, mode="auto", **options):
    server = mcp.StdioServerParameters(command=COMMAND, args=["mcp", *map(str, arguments)], env=env)
    with _hosting(server, mode, **options) as host:
        yield host


@contextmanager
def over_http(url, token, *, mode="auto", **headers):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}", **headers}, timeout=200)
    with _hosting(streamable_http_client(f"{url}/mcp", http_client=http), mode, http) as host:
        yield host


@contextmanager
def _hosting(server, mode, *also, **options):
    with start_blocking_portal() as portal, ExitStack() as stack:
        for opened in (*also, client := mcp.Client(server, mode=mode, **options)):
            stack.enter_context(portal.wrap_async_context_manager(opened))
        yield Host(portal, client)
