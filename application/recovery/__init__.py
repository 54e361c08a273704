"""Work that nobody asks for: finishing what a crash left, and expiring old contents."""
