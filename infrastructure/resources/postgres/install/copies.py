"""Reads what tells a database from its copies, and changes nothing in it."""

from collections.abc import Collection
from contextlib import closing, suppress

import psycopg

from .....application.ports.resource import Examined, ResourceConfig
from .....domain.errors import InvalidRequest, ResourceUnavailable
from ..session.errors import message_of, own_errors
from ..session.pool import connect, options_of
from ..session.scripts import SCHEMA
from ..session.transactions import CATALOG_ONLY, begin, one, timeouts
from . import installation
from .login import login_of

_COMMITS = f"SELECT attempt FROM {SCHEMA}.markers WHERE receipt IS NOT NULL"


def examine(config: ResourceConfig, attempts: Collection[str]) -> Examined:
    with own_errors(config), closing(connect(options_of(config.url), config.name)) as owner:
        begin(owner, timeouts(config.limits), CATALOG_ONLY, read_only=True)
        try:
            if one(owner, "SELECT to_regclass($1) IS NULL", [f"{SCHEMA}.installation"]):
                return Examined()
            [(login, password, key, fingerprint)] = owner.execute(
                f"SELECT login, password, key, {installation.FINGERPRINT} "
                f"FROM {SCHEMA}.installation"
            )
            markers = owner.execute(f"{_COMMITS} AND attempt = ANY ($1::text[])", [[*attempts]])
            return Examined(
                markers={attempt for (attempt,) in markers},
                latest=one(owner, f"SELECT ({_COMMITS} ORDER BY sequence DESC LIMIT 1)"),
                setup={"login": login, "password": password, "key": key},
                fingerprint=fingerprint,
                borrows_login=installation.borrows_login(owner),
            )
        except psycopg.errors.InsufficientPrivilege as error:
            raise InvalidRequest(
                f"The guard that is there cannot be read: {message_of(error)}. Use the tables' "
                f"owner, who must own the schema {SCHEMA} too."
            ) from None


def is_same_database(known: ResourceConfig, new: ResourceConfig) -> bool | None:
    """The owner's password may be what has changed, so the agents' login is tried as well."""
    for login in ({}, login_of(known.setup)):
        with (
            suppress(ResourceUnavailable, psycopg.OperationalError),
            closing(connect(options_of(known.url) | login, known.name)) as one_way,
            closing(connect(options_of(new.url), new.name)) as other_way,
        ):
            if installation.reach_one_database(one_way, other_way):
                return True
            # After a failover, the known URL may lead to a standby of the new one.
            return None if one(one_way, "SELECT pg_catalog.pg_is_in_recovery()") else False
    return True if _address(known) == _address(new) else None


def _address(config: ResourceConfig) -> list[str]:
    options = options_of(config.url)
    options = {"port": 5432, "dbname": options.get("user")} | options
    # All of a provider's projects can share one pooler's address, and the user names the project.
    tenant = str(options.get("user", "")).partition(".")[2]
    parts = "service", "host", "hostaddr", "port", "dbname"
    return [tenant, *(str(options.get(part)) for part in parts)]
