"""Helpers that many use cases share: loading, retrying, paging, and what a caller may see."""
