"""The interfaces through which use cases reach storage, resources, models and the clock."""
