"""Gives a connection the application's own functions, collations and extensions."""

import pkgutil
import re
import runpy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import apsw

from ....application.ports.resource import ResourceConfig
from ....domain.errors import ResourceUnavailable


def extend(db: apsw.Connection, config: ResourceConfig) -> None:
    """Afterwards nothing can load an extension, whatever the application's code switched on."""
    hints = config.hints
    if not hints.extends_sqlite:
        return
    db.enable_load_extension(True)
    try:
        for name in hints.sqlite_extensions:
            is_path = Path(name).name != name
            db.load_extension(str(config.home / Path(name).expanduser()) if is_path else name)
        if name := hints.sqlite_setup or "":
            _setup_function(name, config.home)(SetupConnection(db))
    except (apsw.BusyError, apsw.LockedError):
        raise
    except (Exception, SystemExit) as error:
        raise ResourceUnavailable(
            f"'{name}', in the settings of '{config.name}', cannot be loaded: "
            f"{type(error).__name__}: {str(error)[:500].rstrip('.')}."
        ) from error
    finally:
        db.enable_load_extension(False)


@cache
def _setup_function(name: str, home: Path) -> Any:
    place, function = re.split(r":(?=\w+$)", name)
    if place.endswith(".py"):
        module = SimpleNamespace(**runpy.run_path(str(home / Path(place).expanduser())))
    else:
        module = pkgutil.resolve_name(place)
    if not hasattr(module, function):
        raise AttributeError(f"it has no function '{function}'")
    return getattr(module, function)


class SetupConnection:
    """An apsw connection that also registers as `sqlite3`'s does, so code for either one works.

    What a function raises becomes the statement's error, as it does in `sqlite3`.
    """

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def __getattr__(self, name: str) -> Any:
        return getattr(self._db, name)

    def create_function(
        self, name: str, narg: int, func: Callable[..., Any], *, deterministic: bool = False
    ) -> None:
        self.create_scalar_function(name, func, narg, deterministic=deterministic)

    def create_scalar_function(
        self, name: str, callable: Callable[..., Any], numargs: int = -1, **options: Any
    ) -> None:
        self._db.create_scalar_function(name, _guarded(name, callable), numargs, **options)

    def create_collation(self, name: str, callback: Callable[[str, str], int]) -> None:
        self._db.create_collation(name, _guarded(name, callback))

    def create_aggregate(self, name: str, n_arg: int, aggregate_class: type) -> None:
        def start() -> Any:
            step = _guarded(name, lambda it, *values: it.step(*values))
            return aggregate_class(), step, _guarded(name, lambda it: it.finalize())

        self._db.create_aggregate_function(name, start, n_arg)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*values: Any) -> Any:
        try:
            return function(*values)
        except Exception as error:
            raise apsw.SQLError(f"{name} raised {type(error).__name__}: {error}") from error

    return call
