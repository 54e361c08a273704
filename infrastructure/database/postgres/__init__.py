"""The ledger on PostgreSQL, where any number of servers can share it."""
