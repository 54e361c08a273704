"""SHOW, for the settings that can hold no secret.

Applications keep keys in settings of their own, such as `app.jwt_secret`, and the server's own
text settings include commands and connection strings.
"""

from .....domain.errors import InvalidOperation
from .connection import Connection

_SHOWN = """
SELECT name, pg_catalog.current_setting(name), short_desc FROM pg_catalog.pg_settings
WHERE vartype <> 'string' OR (context IN ('user', 'internal') AND name NOT LIKE '%.%')
ORDER BY pg_catalog.lower(name)
"""
_UNLISTED = ("is_superuser", "role", "session_authorization")


def show(db: Connection, setting: str | None) -> tuple[list[str], list[list[str]]]:
    """The columns and rows that PostgreSQL would give."""
    if setting in _UNLISTED:
        return [setting], db.rows(f"SHOW {setting}")
    rows = db.rows(_SHOWN)
    if setting is None:
        return ["name", "setting", "description"], rows
    for name, value, _ in rows:
        if name.lower() == setting:
            return [name], [[value]]
    raise InvalidOperation(
        f"There is no setting '{setting[:80]}' that a query may show. SHOW ALL lists them."
    )
