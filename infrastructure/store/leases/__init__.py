"""Tells whether the worker that claimed something is still alive."""
