"""The environment's variables and the settings file, with a module for each of its tables."""
