"""What an approval fixes about a statement's effect, and what may differ when it runs."""
