"""Reads what tells a file from its copies, and changes nothing in it."""

from collections.abc import Collection
from pathlib import Path

from ....application.ports.resource import ResourceConfig
from ....application.resources.registry import Examined
from ..common.local_paths import path_of
from .connection import connect
from .markers import TABLE

_COMMITS = f"SELECT attempt FROM {TABLE} WHERE receipt IS NOT NULL AND sequence > 0"


def examine(config: ResourceConfig, attempts: Collection[str]) -> Examined:
    with connect(_path(config), config, read_only=True) as db:
        if not db.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (TABLE,)).get:
            return Examined()
        return Examined(
            markers={it for it in attempts if db.execute(f"{_COMMITS} AND attempt = ?", (it,)).get},
            latest=db.execute(f"{_COMMITS} ORDER BY sequence DESC LIMIT 1").get,
        )


def is_same_database(known: ResourceConfig, new: ResourceConfig) -> bool | None:
    return _path(known).resolve() == _path(new).resolve()


def _path(config: ResourceConfig) -> Path:
    return path_of(config.url, "sqlite:///absolute/path.db")
