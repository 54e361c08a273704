"""Finds each kind of resource by its URL scheme, among the installed entry points."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...application.ports.resource import (
    CallLog,
    Examined,
    Installed,
    Resource,
    ResourceConfig,
    ResourceKind,
    Vault,
)
from ...domain.errors import InvalidRequest, ResourceUnavailable
from ...domain.facts import Hints
from ..settings.environment import with_variables
from ..settings.file import Settings

GROUP = "safety_ledger.resources"


class EntryPointConnector:
    def __init__(
        self, home: Path, store_url: str | None, settings: Settings, vault: Vault, calls: CallLog
    ) -> None:
        self._calls = calls
        self._home, self._store_url, self._settings, self._vault = home, store_url, settings, vault

    def kind_of(self, url: str) -> str:
        try:
            scheme, separator, _ = _expanded(url).partition("://")
        except ResourceUnavailable as error:
            raise InvalidRequest(error.detail) from None
        known = _installed_kinds().names
        if not separator or scheme.lower() not in known:
            schemes = ", ".join(f"{name}://" for name in sorted(known))
            raise InvalidRequest(f"A resource's URL starts with one of {schemes}.")
        return scheme.lower()

    def examine(self, name: str, url: str, attempts: Collection[str] = ()) -> Examined | None:
        return self._kind(url).examine(self._config(name, url, {}), attempts)

    def is_same_database(
        self, name: str, url: str, setup: Mapping[str, Any], new_url: str
    ) -> bool | None:
        try:
            known = self._config(name, url, setup)
        except ResourceUnavailable:  # Its URL names a variable that is not set.
            return None
        kind = self._kind(url)
        if type(kind) is not type(self._kind(new_url)):
            return False
        return kind.is_same_database(known, self._config(name, new_url, {}))

    def install(self, name: str, url: str, copied_guard: str | None) -> Installed:
        kind = self._kind(url)
        return kind.install(replace(self._config(name, url, {}), copied_guard=copied_guard))

    def script(self, name: str, url: str, copied_guard: str | None) -> str:
        kind = self._kind(url)
        return kind.script(replace(self._config(name, url, {}), copied_guard=copied_guard))

    def open(self, name: str, url: str, setup: Mapping[str, Any]) -> Resource:
        config = self._config(name, url, setup)
        return self._kind(url).open(config)

    def uninstall(self, name: str, url: str, setup: Mapping[str, Any]) -> None:
        self._kind(url).uninstall(self._config(name, url, setup))

    def _kind(self, url: str) -> ResourceKind:
        kind: ResourceKind = _installed_kinds()[self.kind_of(url)].load()()
        return kind

    def _config(self, name: str, url: str, setup: Mapping[str, Any]) -> ResourceConfig:
        return ResourceConfig(
            name=name,
            url=_expanded(url),
            home=self._home,
            store_url=self._store_url,
            limits=self._settings.limits,
            hints=self._settings.resources.get(name, Hints()),
            vault=self._vault,
            setup=setup,
            declared=self._settings.tools.get(name, {}),
            calls=self._calls,
            recording=self._settings.recording,
        )


@cache
def _installed_kinds() -> EntryPoints:
    """Finding them reads the metadata of every installed package."""
    return entry_points(group=GROUP)


def _expanded(url: str) -> str:
    """A variable in the place of a password is percent-encoded, so that any password works."""
    login = re.match(r"\w+://[^/:]*:(\$\{\w+\})@", url)
    if login is None:
        return with_variables(url).strip()
    password = with_variables(login[1], lambda value: quote(value, safe=""))
    return with_variables(url[: login.start(1)]) + password + with_variables(url[login.end(1) :])
