"""Schema changes: running them with the owner's rights, keeping what they lose, undoing them."""
