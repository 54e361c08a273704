"""Talking to the guarded database: connections, transactions, errors and values."""
