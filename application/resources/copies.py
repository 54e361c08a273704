"""Tells a resource from its copies, before anything is installed at a new URL."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from ...domain.errors import InvalidRequest, ResourceUnavailable
from ..ports.resource import Examined, Installed, Unknowable
from ..ports.store import Store
from .commits import latest_commits
from .registry import Connector, Registry


@dataclass(frozen=True)
class CopyCheck:
    store: Store
    registry: Registry
    connector: Connector

    def copied_guard(self, name: str, url: str, found: Examined) -> str | None:
        """The fingerprint of the guard at the URL, if it is a copy of another database's."""
        names = self.store.views.resources()
        if not found.setup:
            return None
        is_own = name in names and _has_guard(self._connection(name), found)
        is_copy = found.borrows_login and name not in names
        for other in sorted(set(names) - {name}):
            kept = self._connection(other)
            is_theirs = _has_guard(kept, found)
            if is_own and not is_theirs:
                continue
            same = self.connector.is_same_database(other, kept["url"], kept["setup"], url)
            if same:
                raise InvalidRequest(f"That is already guarded, as the resource '{other}'.")
            if is_theirs and not is_own:
                if same is None and not self._lacking(other, url):
                    raise InvalidRequest(
                        f"That may be the resource '{other}', which cannot be used at its own "
                        f"URL. If '{other}' has moved there, give it this URL with replace. If "
                        f"this is a copy, add it when '{other}' is back."
                    )
                is_copy = True
        return found.fingerprint if is_copy else None

    def require_same_database(self, name: str, url: str, found: Examined) -> Any:
        """Stops a rollback from restoring into older or other data.

        A database that was restored from a backup in place has lost its latest markers, and is
        still the resource. Returns the record of such a restore, to keep with the connection.
        """
        kept = self._connection(name)
        lacking = self._lacking(name, url)
        if not lacking:
            return kept.get("restored")
        restored = {"after": sorted(self._commits(name)), "latest": found.latest}
        if self.connector.is_same_database(name, kept["url"], kept["setup"], url):
            return restored
        with suppress(ResourceUnavailable):
            old = self.connector.examine(name, kept["url"], lacking)
            if old and old.latest and not old.markers and self._has(name, url, old.latest):
                return restored
        raise _no_trace(name, lacking)

    def require_same_markers(self, name: str, url: str, new: Installed) -> None:
        """For a kind that keeps its markers in the ledger, and has to be installed to be asked."""
        if self._connection(name)["identity"] == new.identity:
            return
        with closing(self.connector.open(name, url, new.setup)) as there:
            for attempt, what in self._commits(name).items():
                with suppress(Unknowable):  # It has a trace, and a person settled the rest.
                    if there.executor == "caller" or there.outcome(attempt) is None:
                        raise _no_trace(name, {attempt: what})

    def _lacking(self, name: str, url: str) -> dict[str, str]:
        """Those of the resource's latest commits that have no marker at the URL."""
        wanted, restored = self._commits(name), self._connection(name).get("restored")
        if restored and restored["after"] == sorted(wanted):
            latest = restored["latest"]
            wanted = {latest: "the last commit before the restore"} if latest else {}
        return {it: what for it, what in wanted.items() if not self._has(name, url, it)}

    def _has(self, name: str, url: str, attempt: str) -> bool:
        found = self.connector.examine(name, url, [attempt])
        return found is not None and attempt in found.markers

    def _commits(self, name: str) -> dict[str, str]:
        return latest_commits(self.store, name, self.registry.registered(name).generation)

    def _connection(self, name: str) -> Mapping[str, Any]:
        kept: Mapping[str, Any] = self.store.journal.read(self.registry.registered(name).connection)
        return kept


def _has_guard(connection: Mapping[str, Any], found: Examined) -> bool:
    """Its setup can also hold what belongs to its URL, and not to the database."""
    return all(connection["setup"].get(name) == value for name, value in found.setup.items())


def _no_trace(name: str, lacking: Mapping[str, str]) -> InvalidRequest:
    return InvalidRequest(
        f"That has no trace of {next(iter(lacking.values()))}, so it is an older copy of '{name}', "
        f"or other data. '{name}' keeps its URL. Use an up-to-date copy, or add this one under "
        f"another name. To go back to a backup, restore it at the address that '{name}' has now."
    )
