"""Questions about the past, proof that the record was not changed, and erasing its contents."""
