"""In the ledger's own process, MCP calls the same routes as any other client."""

import httpx2

from ..client.client import Client
from ..http.in_process import InProcess


class AsyncInProcess(InProcess, httpx2.AsyncBaseTransport):
    """An async transport too, so that waiting for a decision holds no thread."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._handle(request)

    def client_at(self, url: str, token: str | None) -> Client:
        """A client whose review links start with `url`."""
        client = self.client(token)
        client.url = url.rstrip("/")
        return client
