"""The review console: server-rendered pages, with a little JavaScript."""
