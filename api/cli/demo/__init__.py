"""`safety-ledger demo`."""
