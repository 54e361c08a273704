"""An MCP server that works within its client's roots, or anywhere if the client has none.

With `older`, it knows only the handshake, and keeps the roots that it asks for after that and after
each change, as the reference file server does. Otherwise it asks in each call.
"""

import json
import sys

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("list_roots", "write")]


def serve_older():
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    roots, can_ask = ["anywhere"], False
    for number, line in enumerate(sys.stdin):
        message = json.loads(line)
        match message.get("method"):
            case "initialize":
                can_ask = "roots" in message["params"]["capabilities"]
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}
                send(id=message["id"], result={"protocolVersion": "2025-06-18", **about})
            case "notifications/initialized" | "notifications/roots/list_changed" if can_ask:
                send(id=f"roots-{number}", method="roots/list")
            case None:
                roots = [it["uri"] for it in message["result"]["roots"]]
            case "tools/list":
                send(id=message["id"], result={"tools": TOOLS})
            case "tools/call":
                send(
                    id=message["id"],
                    result={"content": [{"type": "text", "text": " ".join(roots)}]},
                )
            case _ if "id" in message:
                send(id=message["id"], error={"code": -32601, "message": "Method not found"})


def serve_newer():
    from typing import Annotated

    from mcp.server.mcpserver import Context, ListRoots, MCPServer, Resolve
    from mcp.types import ListRootsResult

    def roots_of(ctx: Context) -> ListRoots | None:
        return ListRoots() if ctx.session.client_capabilities.roots else None

    def tool(found: Annotated[ListRootsResult | None, Resolve(roots_of)]) -> str:
        return " ".join(str(it.uri) for it in found.roots) if found else "anywhere"

    server = MCPServer("rooted")
    for it in TOOLS:
        server.add_tool(tool, it["name"])
    server.run()


if __name__ == "__main__":
    serve_older() if sys.argv[1] == "older" else serve_newer()
