"""The log of events, as an `eventsourcing` application with a recorder of our own."""
