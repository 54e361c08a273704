"""Who is calling: principals and tokens, idempotency keys, and the record of refused calls."""
