"""A seeded campaign of faults against real servers. docs/chaos.md has the method."""
