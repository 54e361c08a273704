"""The read-only tools. Long answers are truncated, with a notice, to fit a model's context."""

from collections.abc import Mapping
from typing import Any

from ...domain.errors import InvalidRequest, NotFound
from ..client.client import Client
from .fitting import ANSWER_CHARACTERS, compact, data_line, fitted
from .pages import page_of
from .shapes import DescribeResource, ListResources, Read


def list_resources(client: Client, _: ListResources) -> str:
    lines = [f"{it.name} ({it.kind})" for it in client.resources()]
    return "\n".join(lines) or "You have no grant on any resource. Ask the user for one."


def describe_resource(client: Client, asked: DescribeResource) -> str:
    described = client.describe(asked.resource)
    collections = described.pop("collections", [])
    if asked.collection is not None:
        named = [it for it in collections if it["name"] == asked.collection]
        if not named:
            raise NotFound(f"'{asked.resource}' has no '{asked.collection}' that you may use.")
        return compact(named[0])
    head = compact(_without_titles(described))
    lines = list(map(compact, collections))
    if len(head) + sum(map(len, lines)) > ANSWER_CHARACTERS:
        names = compact([it["name"] for it in collections])[:ANSWER_CHARACTERS]
        lines = [f"There are {len(lines):,} collections. Ask for one with `collection`: {names}"]
    return "\n".join([head, *lines])


def read(client: Client, asked: Read) -> str:
    if "resource" in asked.query:
        raise InvalidRequest("`resource` goes beside `query`, not in it.")
    result = client.query(asked.resource, **asked.query)
    return page_of(asked.query, result) if "rows" in result else fitted(data_line(result))


def _without_titles(schema: Any) -> Any:
    """Titles only repeat names. A property called `title` is kept: its value is not a string."""
    if isinstance(schema, Mapping):
        kept = {k: v for k, v in schema.items() if k != "title" or not isinstance(v, str)}
        return {name: _without_titles(member) for name, member in kept.items()}
    return list(map(_without_titles, schema)) if isinstance(schema, list) else schema
