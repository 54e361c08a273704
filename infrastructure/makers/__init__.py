"""Surveys for a sweep, and the readers of plan and team files."""
