"""Finds what is not guarded, says why, and guards what can be."""

import time
from collections.abc import Collection

import psycopg

from .....application.settings import Limits
from ..session.connection import Connection
from ..session.errors import is_passing, message_of
from ..session.scripts import SCHEMA
from ..session.transactions import OWN_WORK, begin, timeouts

MENDABLE = ("new", "disabled", "ungranted", "outdated")
_BRIEFLY = "50ms"
_FIX = "Run `safety-ledger doctor --fix`."
_WHY = {
    "new": f"is new, and not guarded yet. {_FIX}",
    "disabled": f"has its capture trigger switched off. {_FIX}",
    "ungranted": f"is not open to the agents' login yet. {_FIX}",
    "outdated": f"has an earlier release's capture trigger, which undo cannot use. {_FIX}",
    "foreign": "is a foreign table, whose rows are outside this database and cannot be guarded.",
    "owner": "belongs to another role. Make the ledger's user a member of that role to guard it.",
    "row_security": (
        "has row-level security, which would hide rows from previews and from undo. To guard it, "
        "admit the login with CREATE POLICY safety_ledger ON the table TO {login} USING (true), "
        "with no restrictive policy and no FORCE, and run `safety-ledger doctor --fix`."
    ),
    "other": "is not one of the application's own, and cannot be guarded.",
}


def why_unguarded(kind: str, name: str, cause: str, login: str = "the agents' login") -> str:
    return f"The {kind} '{name}' {_WHY[cause].format(login=login)}"


def gaps(owner: Connection, limits: Limits) -> list[tuple[str, int, str, str]]:
    """The kind, the identifier and the name of each thing that is not guarded, and the cause."""
    begin(owner, timeouts(limits, OWN_WORK), read_only=True)
    found = owner.execute(f"SELECT * FROM {SCHEMA}.gaps()").fetchall()
    owner.execute("ROLLBACK")
    return found


def cover(owner: Connection, limits: Limits, causes: Collection[str] = MENDABLE) -> dict[int, str]:
    """One at a time, so that no table waits for another's lock. Returns why any of them failed.

    It does not queue for a table, which would hold up every writer behind it. It tries again.
    """
    left = [(kind, oid) for kind, oid, _, cause in gaps(owner, limits) if cause in causes]
    failures: dict[int, str] = {}
    deadline = time.monotonic() + limits.lock_wait_seconds
    while left:
        busy = []
        for kind, oid in left:
            try:
                begin(owner, timeouts(limits, OWN_WORK), {"lock_timeout": _BRIEFLY})
                owner.execute(f"SELECT {SCHEMA}.cover($1, $2::bigint::oid)", [kind, oid])
                owner.execute("COMMIT")
                failures.pop(oid, None)
            except psycopg.Error as error:
                if error.sqlstate in ("55P03", "40P01"):
                    busy.append((kind, oid))
                elif is_passing(error):
                    raise
                owner.execute("ROLLBACK")
                failures[oid] = message_of(error)
        left = busy if time.monotonic() < deadline else []
        time.sleep(0.1 if left else 0)
    return failures


def diagnose(owner: Connection, limits: Limits, login: str, *, fix: bool) -> list[str]:
    failures = cover(owner, limits) if fix else {}
    return [
        why_unguarded(kind, name, cause, login)
        + (f" The last try failed: {failures[oid]}." if oid in failures else "")
        for kind, oid, name, cause in gaps(owner, limits)
    ]
