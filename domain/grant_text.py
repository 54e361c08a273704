"""A grant as people write it, on the command line and in the settings."""

from typing import Any

FORMS = "RESOURCE, RESOURCE:read,write,delete,schema or RESOURCE:read:GLOB,GLOB."


def parse_grant(text: str) -> dict[str, Any]:
    """The fields of a `Grant`. Raises `ValueError`."""
    resource, _, rest = text.partition(":")
    permissions, _, scope = rest.partition(":")
    named = [word.strip() for word in (permissions or "read,write,delete").split(",")]
    globs = [glob.strip() for glob in scope.split(",")] if scope else None
    # A trailing colon may come from an unset shell variable, and must not grant everything.
    is_whole = resource.strip() and not text.endswith(":") and "" not in (globs or ())
    if not is_whole or not set(named) <= {"read", "write", "delete", "schema"}:
        raise ValueError(f"'{text}' is not a grant. Write {FORMS}")
    return {"resource": resource.strip(), "permissions": named, "scope": globs}
