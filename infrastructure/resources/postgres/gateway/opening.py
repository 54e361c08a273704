"""Opens a connection of a client's own, which ends with it, so that no state passes to another."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import psycopg

from .....application.ports.gateway import Client, Gate, Relay
from .....application.settings import GatewaySettings
from .....domain.errors import InvalidOperation, ResourceUnavailable
from ..database import Database
from ..install.login import login_of
from ..session.connection import Connection
from ..session.pool import connect, options_of
from ..session.transactions import timeouts
from .cancelling import key_for
from .commands import require_settable
from .session import Session

DEFAULT_WAIT_SECONDS = 60
_REPORTED = (
    "application_name", "client_encoding", "DateStyle", "default_transaction_read_only",
    "in_hot_standby", "integer_datetimes", "IntervalStyle", "is_superuser", "search_path",
    "server_encoding", "server_version", "standard_conforming_strings", "TimeZone",
)  # fmt: skip
# Only a session that was started for this very connection has the options that it sent.
_HAS_OUR_OPTIONS = (
    "(SELECT source = 'client' FROM pg_catalog.pg_settings "
    "WHERE name = 'idle_in_transaction_session_timeout')"
)


class _ClientsConnection(Connection):
    is_agents = True

    def reset(self, *, commit: bool = False) -> None:
        """The session is the client's, so only the transaction ends."""
        self.run("COMMIT" if commit else "ROLLBACK")


class _PostgresRelay(Relay):
    def __init__(self, database: Database, db: Connection, settings: GatewaySettings) -> None:
        self._database, self._db, self._settings = database, db, settings
        self._pid: int = db.info.backend_pid
        if db.is_pooled:  # Or it is only a proxy that keeps cancel requests to itself.
            self._pid, is_its_own = db.ask("pg_catalog.pg_backend_pid()", _HAS_OUR_OPTIONS)
            if not is_its_own:
                raise _behind_a_pooler(database.config.name)
            db.is_pooled = False

    @property
    def parameters(self) -> Mapping[str, str]:
        return {
            name: it
            for name in _REPORTED
            if (it := self._db.info.parameter_status(name)) is not None
        }

    @property
    def cancel_key(self) -> bytes:
        return key_for(self._database.config, self._pid.to_bytes(4))

    def serve(self, client: Client, gate: Gate) -> None:
        Session(self._database, self._db, self._settings, client, gate).serve()


@contextmanager
def open_session(
    database: Database, settings: GatewaySettings, run_id: str, asked: Mapping[str, str]
) -> Iterator[Relay]:
    config, asked = database.config, {name.lower(): value for name, value in asked.items()}
    encoding = asked.pop("client_encoding", "UTF8")
    if "".join(filter(str.isalnum, encoding)).lower() not in ("utf8", "unicode", "sqlascii"):
        raise InvalidOperation(f"The gateway speaks UTF-8, and not {encoding[:40]}.")
    for name in asked:
        require_settable(name)
    # These are the session's defaults, so RESET ALL comes back to them.
    defaults = {
        **{
            name.lower(): it
            for name, it in database.catalogs.recent(0).catalog.agent_settings.items()
        },
        "lock_timeout": timeouts(config.limits)["lock_timeout"],
        "safety_ledger.reason": "",
        "safety_ledger.wait_seconds": str(DEFAULT_WAIT_SECONDS),
        **asked,
        "safety_ledger.run_id": run_id,
        "standard_conforming_strings": "on",
        # In case this process hangs. It keeps shorter limits itself.
        "idle_in_transaction_session_timeout": f"{settings.transaction_seconds + 60:.0f}s",
    }
    options = {**options_of(config.url), **login_of(config.setup), "gssencmode": "disable"}
    options["application_name"] = defaults.pop("application_name", "safety-ledger gateway")
    switches = (f"-c {_escaped(name)}={_escaped(value)}" for name, value in defaults.items())
    options["options"] = " ".join([options.get("options", ""), *switches])
    try:
        db = connect(options, config.name, _ClientsConnection)
    except ResourceUnavailable as error:
        if "unsupported startup parameter" in error.detail:
            raise _behind_a_pooler(config.name) from None
        raise
    with closing(db):
        try:
            yield _PostgresRelay(database, db, settings)
        finally:
            with suppress(psycopg.Error):  # Closing would not stop a statement that is running.
                db.cancel_safe(timeout=5)


def _behind_a_pooler(name: str) -> InvalidOperation:
    return InvalidOperation(
        f"'{name}' is reached through a connection pooler, and the gateway needs a session of its "
        "own for each client. An admin can give it a direct URL, with "
        f"`safety-ledger resource add {name} URL --replace`."
    )


def _escaped(text: str) -> str:
    return "".join(f"\\{it}" if it.isspace() or it == "\\" else it for it in text)
