"""Sets up the guard's schema and login in a database, and takes them out again."""

import hashlib
import logging
import re
import secrets
from contextlib import closing
from dataclasses import replace

import psycopg

from .....application.ports.resource import Installed, ResourceConfig
from .....domain.errors import InvalidRequest, InvalidState, LedgerError, ResourceUnavailable
from ....migrations import sql_migrations
from ...sql.schema import quote
from ..session.connection import Connection
from ..session.errors import is_passing, message_of, own_errors
from ..session.pool import connect, options_of
from ..session.scripts import FOLDER, SCHEMA, script, text_literal
from ..session.transactions import CATALOG_ONLY, OWN_WORK, begin, one, timeouts
from . import coverage
from .login import end_pooled_sessions, tenant_of, try_login

log = logging.getLogger(__name__)

MIGRATIONS = sql_migrations(FOLDER / "migrations")
OLDEST_VERSION = 13
_NEWER = "SL003"
OWN_DATABASE = (
    "That is the ledger's own database, which no agent may reach. Keep the ledger in a database "
    "of its own. The same server will do."
)
FINGERPRINT = (
    "concat_ws('/', id, (SELECT oid FROM pg_database WHERE datname = current_database()), "
    "extract(epoch FROM pg_postmaster_start_time()))"
)
"""Of a row of `installation`, as install.sql works it out. A physical copy has the same OID."""


def script_for(config: ResourceConfig) -> str:
    owner = options_of(config.url).get("user")
    if not owner:
        raise InvalidRequest("Name the tables' owner in the URL: postgresql://OWNER@HOST/DATABASE.")
    set_up = _set_up(str(owner), reset_login=True, copied=config.copied_guard)
    return (
        "-- Sets up Safety Ledger in the database that it is run in. It can be run again.\n"
        "-- Run it as a superuser, or as a member of the tables' owner who may create roles.\n"
        "-- Then run `safety-ledger resource add` again, without --print-sql.\n"
        f"BEGIN;\nSET LOCAL lock_timeout = '5s';\n{set_up}\n"
        f"{coverage.script_for(config)}\nCOMMIT;"
    )


def install(owner: Connection, config: ResourceConfig) -> Installed:
    if owner.info.server_version < OLDEST_VERSION * 10_000:
        raise InvalidRequest(f"Guarding needs PostgreSQL {OLDEST_VERSION} or later.")
    if is_the_ledgers_own(owner, config):
        raise InvalidRequest(OWN_DATABASE)
    if one(owner, "SELECT pg_catalog.pg_is_in_recovery()"):
        raise InvalidRequest("That is a standby, which takes no writes. Promote it first.")
    had_guard = _has_guard(owner)
    roles = one(owner, "SELECT ARRAY(SELECT rolname::text FROM pg_catalog.pg_roles)")
    installed = _run_set_up(owner, config, copied=config.copied_guard)
    is_new = not had_guard and installed.setup["login"] not in roles
    try:
        installed = _with_a_working_login(owner, config, installed)
        coverage.cover(owner, config)
    except (LedgerError, psycopg.Error):
        if not had_guard:
            _take_back(replace(config, setup=installed.setup), made_login=is_new)
        raise
    return replace(installed, is_new=is_new)


def _take_back(config: ResourceConfig, *, made_login: bool) -> None:
    """On a new connection, since the failure may have been the loss of the other."""
    try:
        with own_errors(config), closing(connect(options_of(config.url), config.name)) as owner:
            if made_login:
                uninstall(owner, config)
            else:  # Someone else made the login, and perhaps grants and policies for it.
                begin(owner, timeouts(config.limits, OWN_WORK))
                owner.run(f"DROP SCHEMA {SCHEMA} CASCADE; COMMIT")
    except LedgerError as error:
        log.warning(
            "What was set up for '%s' could not be taken out. %s", config.name, error.detail
        )


def _has_guard(owner: Connection) -> bool:
    return bool(one(owner, "SELECT pg_catalog.to_regnamespace($1) IS NOT NULL", [SCHEMA]))


def _with_a_working_login(
    owner: Connection, config: ResourceConfig, installed: Installed
) -> Installed:
    try:
        faults = try_login(config, installed.setup)
    except ResourceUnavailable as error:
        # Its password may have been changed, or the database restored on another server.
        if not borrows_login(owner):
            installed = _run_set_up(owner, config, reset_login=True)
        elif re.search("(password|SASL) authentication failed", error.detail):
            # A reset would lock out the other database that has a login of this name.
            copied = one(owner, f"SELECT {FINGERPRINT} FROM {SCHEMA}.installation")
            installed = _run_set_up(owner, config, copied=copied)
        else:
            raise
        faults = try_login(config, installed.setup)
    if faults:
        raise InvalidRequest(faults[0])
    return installed


def uninstall(owner: Connection, config: ResourceConfig) -> None:
    if not _has_guard(owner):
        return
    begin(owner, timeouts(config.limits, OWN_WORK), CATALOG_ONLY)
    # If another database was restored over this one, the guard names that one's login.
    login = quote(
        config.setup.get("login") or one(owner, f"SELECT login FROM {SCHEMA}.installation")
    )
    owner.execute(script("uninstall"))
    owner.execute("COMMIT")
    if owner.is_pooled and config.setup:
        end_pooled_sessions(config)
    try:
        owner.execute(f"DROP ROLE IF EXISTS {login}")
    except psycopg.Error as error:
        raise InvalidState(
            f"'{config.name}' is no longer guarded, and all is taken out except the login: "
            f"{message_of(error)}. Have an administrator run: DROP OWNED BY {login}; "
            f"DROP ROLE {login};"
        ) from None


def migrate(owner: Connection, config: ResourceConfig) -> None:
    """Bring a guard that an earlier release installed up to date. Call it outside a transaction."""
    version = one(owner, f"SELECT version FROM {SCHEMA}.installation")
    subject = f"The guard in the database '{owner.info.dbname}'"
    if MIGRATIONS.after(version, subject, ResourceUnavailable):
        begin(owner, timeouts(config.limits, OWN_WORK))
        owner.execute(_set_up(one(owner, "SELECT current_user"), reset_login=False))
        owner.execute("COMMIT")
        coverage.cover(owner, config, ["outdated"])


def is_the_ledgers_own(owner: Connection, config: ResourceConfig) -> bool:
    if not config.store_url:
        return False
    with closing(connect(options_of(config.store_url), "The ledger's store")) as store:
        return reach_one_database(store, owner)


def reach_one_database(holder: Connection, other: Connection) -> bool:
    """Advisory locks are per database, so this sees through any alias, proxy or other user."""
    take, token = "SELECT pg_catalog.pg_try_advisory_xact_lock($1)", [secrets.randbits(62)]
    holder.run("BEGIN")
    holder.execute(take, token)
    is_held = not one(other, take, token)
    holder.execute("ROLLBACK")
    return is_held


def borrows_login(owner: Connection) -> bool:
    """Whether the login was made for another database, and one on this server has a use for it."""
    [(database, id, login, is_shared)] = owner.execute(
        "SELECT d.datname, i.id::text, i.login, EXISTS (SELECT FROM pg_catalog.pg_shdepend s "
        "JOIN pg_catalog.pg_roles r ON r.oid = s.refobjid "
        "WHERE r.rolname = i.login AND s.dbid NOT IN (0, d.oid)) "
        f"FROM {SCHEMA}.installation i, pg_catalog.pg_database d "
        "WHERE d.datname = pg_catalog.current_database()"
    )
    # The names that install.sql gives.
    usual = f"safety_ledger_{database}"
    if not re.fullmatch("[a-z0-9_]{1,63}", usual):
        usual = f"safety_ledger_{hashlib.sha256(database.encode()).hexdigest()[:12]}"
    return is_shared and login not in (usual, f"{usual[:54]}_{id[:8]}")


def _set_up(owner: str, *, reset_login: bool, copied: str | None = None) -> str:
    migrations = (_unless_done(*step) for step in enumerate(MIGRATIONS.steps, 1))
    return (
        f"SET LOCAL safety_ledger.owner = {text_literal(owner)};\n"
        f"SET LOCAL safety_ledger.version = {MIGRATIONS.latest};\n"
        f"SET LOCAL safety_ledger.reset_login = '{'on' if reset_login else 'off'}';\n"
        f"SET LOCAL safety_ledger.copied = {text_literal(copied or '')};\n"
        f"{script('install')}{''.join(migrations)}{script('functions')}{script('coverage')}"
    )


def _unless_done(version: int, sql: str) -> str:
    """In SQL, so that it is decided under install.sql's lock, and in a printed script too."""
    return (
        f"DO $migration$ BEGIN\nIF (SELECT version FROM {SCHEMA}.installation) < {version} THEN\n"
        f"{sql}\nUPDATE {SCHEMA}.installation SET version = {version};\nEND IF; END $migration$;\n"
    )


def _run_set_up(
    owner: Connection,
    config: ResourceConfig,
    *,
    reset_login: bool = False,
    copied: str | None = None,
) -> Installed:
    try:
        begin(owner, timeouts(config.limits, OWN_WORK))
        user = one(owner, "SELECT current_user")
        owner.execute(_set_up(user, reset_login=reset_login, copied=copied))
        [(identity, login, password, key)] = owner.execute(
            "SELECT concat_ws('/', i.id, d.oid), login, password, key "
            f"FROM {SCHEMA}.installation i, pg_database d WHERE d.datname = current_database()"
        )
        owner.execute("COMMIT")
    except psycopg.Error as error:
        if error.sqlstate == _NEWER:
            raise InvalidRequest(f"The guard could not be set up: {message_of(error)}.") from None
        if is_passing(error):
            raise
        raise InvalidRequest(
            f"The guard could not be set up: {message_of(error)}. Use the tables' owner, with "
            "CREATEROLE, or add --print-sql and have an administrator run that script first."
        ) from None
    setup = {"login": login, "password": password, "key": key, **tenant_of(owner)}
    return Installed(f"postgresql:{identity}", setup)
