"""Many statements as one action: reading a script, and passing on what they return."""
