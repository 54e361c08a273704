"""A database's tables and foreign keys, in terms that hold for every engine."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Generic, TypeVar

from ....domain.errors import InvalidOperation


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool = True
    default: str | None = None
    generated: bool = False
    """Computed from other columns, and so left out of images."""


@dataclass(frozen=True)
class ForeignKey:
    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    on_delete: str
    """CASCADE, SET NULL, SET DEFAULT, RESTRICT or NO ACTION."""


@dataclass(frozen=True)
class Table:
    name: str
    """The collection's name in effects."""
    sql_name: str
    """Quoted, and ready for a statement."""
    columns: tuple[Column, ...]
    key: tuple[str, ...]
    """The primary key's columns, if it has one."""
    foreign_keys: tuple[ForeignKey, ...]
    reuses_keys: bool = field(default=False, kw_only=True)
    """The database itself may give a deleted row's key to a new row."""

    @cached_property
    def stored(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if not column.generated)

    @property
    def makes_up_keys(self) -> bool:
        """Whether the database fills the key in, if an insert leaves it out."""
        defaults = (self.column(name).default for name in self.key)
        return len(self.key) == 1 and all(defaults)

    @property
    def enforces_references(self) -> bool:
        """Whether its foreign keys surely hold for every row."""
        return True

    def column(self, name: str) -> Column:
        return _find({column.name: column for column in self.columns}, name, "column", self.name)


T = TypeVar("T", bound=Table, covariant=True)
V = TypeVar("V")


@dataclass(frozen=True)
class Schema(Generic[T]):
    tables: Mapping[str, T]

    @property
    def views(self) -> Container[str]:
        """Their names, as a statement's tokens have them."""
        return ()

    def table(self, name: str) -> T:
        return _find(self.tables, name, "table", "The database")

    def referring_to(self, parent: str) -> list[ForeignKey]:
        return [key for t in self.tables.values() for key in t.foreign_keys if key.parent == parent]


def _find(named: Mapping[str, V], name: str, what: str, owner: str) -> V:
    """By its exact name, or else in any letter case when only one fits."""
    if name in named:
        return named[name]
    alike = [value for other, value in named.items() if other.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    guess = "".join(f" Did you mean '{near}'?" for near in get_close_matches(name[:99], named, 1))
    raise InvalidOperation(f"{owner} has no {what} '{name[:99]}'.{guess}")
