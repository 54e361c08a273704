"""The guarded database's tables, constraints, triggers and functions."""
