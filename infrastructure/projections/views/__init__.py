"""Tables that are derived from the events, in the same transaction. All can be rebuilt."""
