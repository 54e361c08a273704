"""Coding agents' hooks, which record what each tool call does to a folder."""
