"""What a principal may touch. Grants are judged against the real effect, not the request."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from .effect import SCHEMA, Batch, ChangeCount, Effect, kind_of

Permission = Literal["read", "write", "delete", "schema"]
TO_CHANGE: tuple[Permission, ...] = ("write", "delete", "schema")
EVERY_RESOURCE = "*"


class Grant(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    resource: str = Field(min_length=1, max_length=64)
    permissions: tuple[Permission, ...] = Field(min_length=1)
    scope: tuple[str, ...] | None = None
    """Globs over tables, paths, mail folders or tool names. None is everything."""
    expires_at: AwareDatetime | None = None


EVERYTHING = Grant(resource=EVERY_RESOURCE, permissions=("read", "write", "delete"))
"""Every permission on data. `schema` is only ever granted by name, even to an admin."""
READ_EVERYTHING = Grant(resource=EVERY_RESOURCE, permissions=("read",))


@dataclass(frozen=True)
class Access:
    """The grants that hold for one resource at one moment."""

    grants: tuple[Grant, ...]
    barred: frozenset[str] = frozenset()
    """Places that the grants do not open after all, such as tables that have secret columns."""

    @classmethod
    def to(cls, resource: str, grants: Iterable[Grant], now: datetime) -> "Access":
        return cls(
            tuple(
                grant
                for grant in grants
                if grant.resource in (resource, EVERY_RESOURCE)
                and (grant.expires_at is None or now < grant.expires_at)
            )
        )

    def has(self, *any_of: Permission) -> bool:
        return any(p in grant.permissions for grant in self.grants for p in any_of)

    def covers(self, permission: Permission, place: str) -> bool:
        return place not in self.barred and any(
            grant.scope is None or any(fnmatchcase(place, glob) for glob in grant.scope)
            for grant in self.grants
            if permission in grant.permissions
        )

    def covers_all(self, permission: Permission) -> bool:
        is_granted = any(g.scope is None and permission in g.permissions for g in self.grants)
        return is_granted and not self.barred

    def shortfall(self, effect: Effect, reads: Sequence[str] = ()) -> str | None:
        """In words, the first thing that the effect needs and these grants lack."""
        for count in effect.counts:
            if all(map(self.covers_all, _needed_by(count))):
                continue
            for batch in effect.batches(count.collection):
                for permission, place in _needs(batch):
                    if not self.covers(permission, place):
                        return f"'{permission}' on '{place}'"
        return self.lacks_to_read(reads)

    def lacks_to_read(self, places: Iterable[str]) -> str | None:
        """A statement may read what it may change."""
        for place in sorted(places):
            if not any(self.covers(p, place) for p in ("read", *TO_CHANGE)):
                return f"'read' on '{place}'"
        return None


def _needed_by(count: ChangeCount) -> list[Permission]:
    if count.collection == SCHEMA:
        return ["schema"]
    needed: list[Permission] = ["delete"] if count.destroyed else []
    return [*needed, "write"] if count.total > count.destroyed else needed


def places_in(effect: Effect) -> Iterator[str]:
    """All that scopes are matched against: its tables, or else its paths or mail folders."""
    for count in effect.counts:
        for batch in effect.batches(count.collection):
            if batch.scope_column is None:
                yield batch.collection
                break
            yield from (place for _, place in _needs(batch))


def _needs(batch: Batch) -> list[tuple[Permission, str]]:
    at = None if batch.scope_column is None else batch.columns.index(batch.scope_column)
    needs: set[tuple[Permission, str]] = set()
    for change in batch.changes:
        kind = kind_of(change)
        destroys = kind == "deleted" or (kind == "updated" and batch.destructive)
        # What is destroyed counts where it was: trashing mail needs no grant on the trash.
        for image in change[1:2] if destroys else change[1:]:
            if image is not None:
                place = batch.collection if at is None else str(image[at])
                on_rows: Permission = "delete" if destroys else "write"
                needs.add(("schema" if batch.collection == SCHEMA else on_rows, place))
    return sorted(needs)
