"""The server process: the routes, the console and MCP in one app, with its jobs and metrics."""
