"""Adding, opening and reading guarded resources."""
