"""What the gateway asks of the ledger: who a client is, and whether its transaction commits."""
