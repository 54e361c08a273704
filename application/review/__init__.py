"""What the console needs beyond the API: sessions, sign-on, the queue, and comparisons."""
