"""Undoing a run. Read `request`, `runner`, `plan` and `compensate`, in that order."""
