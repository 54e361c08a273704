"""Hints and rules that name nothing, and so protect nothing. A misspelling is the usual cause."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...domain.facts import Hints
from ...domain.grants import EVERY_RESOURCE
from ...infrastructure.resources.sql.facts.naming import is_glob, is_named_by
from ...infrastructure.settings.file import Settings


def unused_settings(
    settings: Settings, resources: Mapping[str, Mapping[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Yields (resource name, problem). `resources` maps names to descriptions."""
    for name, hints in settings.resources.items():
        if name not in resources:
            yield name, f"The settings have [resources.{name}], and there is no such resource."
            continue
        if hints.extends_sqlite and resources[name] and resources[name].get("dialect") != "sqlite":
            yield name, "Its settings extend SQLite, and it is not a SQLite database."
        if "dialect" in resources[name]:
            yield from ((name, fault) for fault in _unused_hints(hints, resources[name]))
    for rule in settings.checker.rules:
        for glob in rule.resource or ():
            if not any(is_named_by([glob], name) for name in resources):
                yield glob, f"The rule '{rule.name}' names it, and there is no such resource."
    for name, group in (settings.console.oidc.groups if settings.console.oidc else {}).items():
        for grant in group.grants or ():
            if grant.resource not in (*resources, EVERY_RESOURCE):
                yield grant.resource, f"The group '{name}' names it, and there is no such resource."


def _unused_hints(hints: Hints, database: Mapping[str, Any]) -> Iterator[str]:
    """A glob is passed over, since it may be meant for tables that are yet to come."""
    tables = [it["name"] for it in database["collections"]]
    columns = [
        f"{it['name']}.{column['name']}"
        for it in database["collections"]
        for column in it["columns"]
    ]
    for setting, names, what in (
        ("protected", [*tables, *columns], "table or column"),
        ("secret_columns", columns, "column"),
        ("integrations", tables, "table"),
        ("human_made", tables, "table"),
    ):
        for hint in getattr(hints, setting):
            if not is_glob(hint) and not any(is_named_by([hint], name) for name in names):
                yield f"The setting `{setting}` has '{hint}', and there is no such {what}."
