"""Reads a PostgreSQL URL, and words a failure to connect, without revealing the password."""

import re
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict


def libpq_options(url: str) -> dict[str, Any] | None:
    """None for a malformed URL. Any part of one may be the password, so do not quote it."""
    try:
        options = conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")
    except (psycopg.Error, UnicodeError):
        return None
    # An unescaped @ or / in a password spills the rest of it into the parts that errors name.
    spilled = "@" in f"{options.get('host')}{options.get('dbname')}"
    has_valid_port = re.fullmatch(r"[0-9,]*", str(options.get("port", "")))
    return options if has_valid_port and not spilled else None


def cause_of(error: Exception, options: Mapping[str, Any]) -> str:
    cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
    for secret in filter(None, (options.get("password"), options.get("sslpassword"))):
        cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
    return cause
