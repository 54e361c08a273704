"""Finds one row, file or message in the journal, and makes the entries that do without it."""
