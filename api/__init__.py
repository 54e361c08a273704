"""The entry points: HTTP, the console, MCP, the command line and the Python client."""
