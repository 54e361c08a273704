"""The `sqlite://` scheme."""

from collections.abc import Collection
from pathlib import Path

from ....application.ports.resource import (
    Examined,
    Installed,
    Resource,
    ResourceConfig,
    ResourceKind,
)
from ....domain.errors import InvalidRequest, ResourceUnavailable
from ..common.local_paths import path_of
from . import markers
from .connection import commit, connect
from .resource import SqliteResource


class SqliteKind(ResourceKind):
    def install(self, config: ResourceConfig) -> Installed:
        path = _path(config)
        store = config.home / "ledger.db"
        if path.exists() and store.exists() and path.samefile(store):
            raise InvalidRequest("That is the ledger's own database, which no agent may reach.")
        try:
            SqliteResource(path, config).schema()
        except ResourceUnavailable as error:
            raise InvalidRequest(error.detail) from None
        return Installed(identity=f"sqlite://{path.resolve()}")

    def open(self, config: ResourceConfig) -> Resource:
        return SqliteResource(_path(config), config)

    def examine(self, config: ResourceConfig, attempts: Collection[str]) -> Examined:
        commits = f"SELECT attempt FROM {markers.TABLE} WHERE receipt NOT NULL AND sequence > 0"
        with connect(_path(config), config, read_only=True) as db:
            if not markers.exist(db):
                return Examined()
            held = {it for it in attempts if db.execute(f"{commits} AND attempt = ?", (it,)).get}
            return Examined(held, db.execute(f"{commits} ORDER BY sequence DESC LIMIT 1").get)

    def is_same_database(self, known: ResourceConfig, new: ResourceConfig) -> bool:
        return _path(known).resolve() == _path(new).resolve()

    def uninstall(self, config: ResourceConfig) -> None:
        if _path(config).exists():
            with connect(_path(config), config) as db:
                for table in markers.OWN_TABLES:
                    db.execute(f"DROP TABLE IF EXISTS {table}")
                commit(db)


def _path(config: ResourceConfig) -> Path:
    return path_of(config.url, "sqlite:///absolute/path.db")
