"""Helpers that many use cases share: loading aggregates, retrying and paging."""
