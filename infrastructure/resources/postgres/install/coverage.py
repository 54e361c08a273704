"""Finds what is not guarded, says why, and guards what can be."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import psycopg

from .....application.ports.resource import ResourceConfig
from ..session.connection import Connection
from ..session.errors import is_passing, message_of
from ..session.scripts import SCHEMA, script, text_literal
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
    "owner": (
        "belongs to another role. Make the ledger's user a member of that role to guard it, or "
        "name its schema in the setting `ignored_schemas`."
    ),
    "left_out": "is in a schema that the setting `ignored_schemas` leaves unguarded.",
    "row_security": (
        "has row-level security, which would hide rows from previews and from undo. To guard it, "
        "let the login see every row, with the setting `row_security_policies` or with CREATE "
        "POLICY safety_ledger ON the table TO {login} USING (true), and run `safety-ledger doctor "
        "--fix`. It must have no restrictive policy and no FORCE."
    ),
    "other": "is not one of the application's own, and cannot be guarded.",
}
_SCHEMA_OF_GAP = """
SELECT nspname FROM pg_catalog.pg_namespace n WHERE n.oid = CASE g.kind
    WHEN 'schema' THEN g.id
    WHEN 'routine' THEN (SELECT pronamespace FROM pg_catalog.pg_proc WHERE oid = g.id)
    ELSE (SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = g.id) END
"""


def why_unguarded(kind: str, name: str, cause: str, login: str = "the agents' login") -> str:
    return f"The {kind} '{name}' {_WHY[cause].format(login=login)}"


def gaps(owner: Connection, config: ResourceConfig) -> list[tuple[str, int, str, str]]:
    """The kind, the identifier and the name of each thing that is not guarded, and the cause."""
    return _read(owner, config, _gaps(config))


def cover(
    owner: Connection, config: ResourceConfig, causes: Collection[str] = (*MENDABLE, "row_security")
) -> dict[int, str]:
    """Returns why any of them failed."""
    failures: dict[int, str] = {}
    if "row_security" in causes and config.hints.row_security_policies:
        failures = _run_each(owner, config, dict(_read(owner, config, _policies(config))))
    commands = {
        oid: f"SELECT {SCHEMA}.cover({text_literal(kind)}, {oid}::pg_catalog.oid)"
        for kind, oid, _, cause in gaps(owner, config)
        if cause in causes and cause in MENDABLE
    }
    return failures | _run_each(owner, config, commands)


def script_for(config: ResourceConfig) -> str:
    """What `cover` does, as SQL for one transaction."""
    causes = ", ".join(map(text_literal, MENDABLE))
    covering = (
        f"SELECT count({SCHEMA}.cover(kind, id)) AS covered\n"
        f"FROM ({_gaps(config)}) gaps WHERE cause IN ({causes});"
    )
    if not config.hints.row_security_policies:
        return covering
    loop = f"FOR it IN {_policies(config)} LOOP EXECUTE it.command; END LOOP;"
    return f"DO $policies$ DECLARE it record; BEGIN\n{loop}\nEND $policies$;\n{covering}"


def diagnose(owner: Connection, config: ResourceConfig, *, fix: bool) -> list[str]:
    failures = cover(owner, config) if fix else {}
    return [
        why_unguarded(kind, name, cause, config.setup["login"])
        + (f" The last try failed: {failures[oid]}." if oid in failures else "")
        for kind, oid, name, cause in gaps(owner, config)
    ]


def _gaps(config: ResourceConfig) -> str:
    """What was guarded before its schema was left out is still kept up, for its undo's sake."""
    query = f"SELECT * FROM {SCHEMA}.gaps()"
    if not config.hints.ignored_schemas:
        return query
    names = ", ".join(map(text_literal, config.hints.ignored_schemas))
    return (
        f"{query} g WHERE cause IN ('disabled', 'outdated') OR ({_SCHEMA_OF_GAP}) NOT IN ({names})"
    )


def _policies(config: ResourceConfig) -> str:
    hiding = f"SELECT id FROM ({_gaps(config)}) gaps WHERE cause = 'row_security'"
    return f"SELECT * FROM (\n{script('policies')}) policies WHERE id IN ({hiding})"


def _read(owner: Connection, config: ResourceConfig, query: str) -> list[Any]:
    begin(owner, timeouts(config.limits, OWN_WORK), read_only=True)
    found = owner.execute(query).fetchall()
    owner.execute("ROLLBACK")
    return found


def _run_each(
    owner: Connection, config: ResourceConfig, commands: Mapping[int, str]
) -> dict[int, str]:
    """One at a time, so that no table waits for another's lock.

    It does not queue for a table, which would hold up every writer behind it. It tries again.
    """
    left, limits = list(commands), config.limits
    failures: dict[int, str] = {}
    deadline = time.monotonic() + limits.lock_wait_seconds
    while left:
        busy = []
        for oid in left:
            try:
                begin(owner, timeouts(limits, OWN_WORK), {"lock_timeout": _BRIEFLY})
                owner.run(f"{commands[oid]}; COMMIT")
                failures.pop(oid, None)
            except psycopg.Error as error:
                if error.sqlstate in ("55P03", "40P01"):
                    busy.append(oid)
                elif is_passing(error):
                    raise
                owner.execute("ROLLBACK")
                failures[oid] = message_of(error)
        left = busy if time.monotonic() < deadline else []
        time.sleep(0.1 if left else 0)
    return failures
