"""The gateway: PostgreSQL's protocol as a way in, so that any client is guarded by its URL."""
