"""Writing captured rows again, as far as that is the same for every engine."""
