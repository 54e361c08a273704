"""Makers: the ledger's own agents, whose proposals are checked like any other's."""
