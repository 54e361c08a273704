"""Relays a client's session to the agents' login, and keeps the commit for the ledger."""
