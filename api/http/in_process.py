"""A transport that lets the client call the routes with no server."""

import asyncio

import httpx2

from ...application.ledger import Ledger
from ...domain.principal import Caller
from ..client.client import Client
from .app import create_api


class InProcess(httpx2.BaseTransport):
    def __init__(self, ledger: Ledger, without_token: Caller | None = None) -> None:
        self._asgi = httpx2.ASGITransport(create_api(ledger, without_token=without_token))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return asyncio.run(self._handle(request))

    def client(self, token: str | None = None) -> Client:
        return Client("http://ledger.invalid", token or "", transport=self)

    async def _handle(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._asgi.handle_async_request(request)
        return httpx2.Response(
            response.status_code, headers=response.headers, content=await response.aread()
        )
