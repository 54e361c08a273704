"""Puts the log, the journal, the projections and the leases together behind the `Store` port."""
