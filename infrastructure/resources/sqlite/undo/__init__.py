"""Restores an action's rows. Start with `restore`."""
