"""Gathers what the checker needs to know about a statement. Start with `inspection`."""
