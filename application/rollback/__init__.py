"""Undoing and redoing runs. Read `request`, `runner`, `plan` and `compensate`, in that order."""
