"""Changes to a SQLite file's schema: previewing, executing and undoing them."""
