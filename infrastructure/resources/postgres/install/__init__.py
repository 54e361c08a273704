"""Installs, migrates and removes the guard: its schema, login and capture triggers."""
