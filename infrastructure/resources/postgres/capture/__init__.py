"""Runs a statement and captures the rows that it changes. Start with `runner`."""
