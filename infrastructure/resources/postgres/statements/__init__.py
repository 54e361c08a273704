"""Reads an agent's statement before it runs: whether it is allowed, and what it can reach."""
