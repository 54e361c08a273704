"""The tree of an action's reach: its target, and the collections that the change spreads to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...application.messages.answers import Count


@dataclass
class Node:
    count: Count
    through: str = ""
    """The columns that refer to the parent table. Empty if a trigger made the change."""
    children: list["Node"] = field(default_factory=list)


def reach(counts: Sequence[Count], described: Mapping[str, Any] | None) -> Node | None:
    """The first count is the target. Each other hangs from the nearest table that it refers to."""
    if not counts:
        return None
    references = {
        it["name"]: it.get("references", ()) for it in (described or {}).get("collections", ())
    }
    placed, left = [Node(counts[0])], list(counts[1:])
    for parent in placed:
        for count in list(left):
            links = references.get(count.collection, ())
            link = next((it for it in links if it["table"] == parent.count.collection), None)
            if link:
                left.remove(count)
                placed.append(Node(count, ", ".join(link["columns"])))
                parent.children.append(placed[-1])
    placed[0].children += map(Node, left)
    return placed[0]
