"""What the SQLite and PostgreSQL resources share."""
