"""Audit queries, and signing, verifying and exporting the log."""
