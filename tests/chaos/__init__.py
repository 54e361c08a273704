"""A seeded campaign of faults against real servers. docs/explanation/chaos.md has the method."""
