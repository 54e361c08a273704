"""The agents' login: how to sign in as it, and what it must not be able to do."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import psycopg

from .....application.ports.resource import ResourceConfig
from .....domain.errors import ResourceUnavailable
from ..session.connection import Connection
from ..session.pool import connect, options_of
from ..session.scripts import SCHEMA
from ..session.transactions import one

_END_SESSIONS = (
    "SELECT pg_catalog.pg_terminate_backend(pid) FROM (SELECT pid FROM pg_catalog.pg_stat_activity "
    "WHERE usename = session_user AND datname = pg_catalog.current_database() "
    "ORDER BY pid = pg_catalog.pg_backend_pid()) own_one_last"
)


def login_of(setup: Mapping[str, Any]) -> dict[str, str]:
    return {"user": setup["login"] + setup.get("tenant", ""), "password": setup["password"]}


def tenant_of(owner: Connection) -> dict[str, str]:
    """What the URL's user has after the role's name, as in Supabase's ROLE.PROJECT."""
    role, user = one(owner, "SELECT session_user"), owner.info.user
    return {"tenant": user[len(role) :]} if user.startswith((f"{role}.", f"{role}@")) else {}


def try_login(config: ResourceConfig, setup: Mapping[str, Any]) -> list[str]:
    """Returns its faults."""
    options = options_of(config.url) | login_of(setup)
    try:
        with closing(connect(options, config.name)) as agent:
            return faults_of_login(agent)
    except ResourceUnavailable as error:
        raise ResourceUnavailable(
            f"{error.detail} The server, and any pooler, must let the agents' login "
            f"{options['user']} in with a password. See pg_hba.conf, and the pooler's auth_query."
        ) from None


def end_pooled_sessions(config: ResourceConfig) -> None:
    """A pooler would keep them past the login's end, and give them to the next of its name."""
    with (
        suppress(ResourceUnavailable, psycopg.OperationalError),
        closing(connect(options_of(config.url) | login_of(config.setup), config.name)) as agent,
    ):
        agent.run(_END_SESSIONS)


def faults_of_login(agent: Connection) -> list[str]:
    [(login, mighty, counting)] = agent.execute(
        "SELECT r.rolname, r.rolsuper OR r.rolcreaterole OR r.rolreplication "
        "OR pg_has_role(n.nspowner, 'MEMBER') OR EXISTS (SELECT FROM pg_roles g "
        "WHERE g.rolname ~ '^pg_(read_all_data|write_all_data|.*_server_.*)$' "
        "AND pg_has_role(g.oid, 'MEMBER')), current_setting('track_counts')::boolean "
        "FROM pg_roles r, pg_namespace n WHERE r.rolname = session_user AND n.nspname = $1",
        [SCHEMA],
    )
    faults = (
        [] if counting else ["track_counts is off, so writes cannot be verified. Switch it on."]
    )
    if mighty:
        faults.append(
            f"The login {login} has rights with which a statement could get around the capture. "
            "Take away its role attributes and memberships."
        )
    return faults
