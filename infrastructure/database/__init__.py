"""The store's two engines behind one interface, and its tables."""
