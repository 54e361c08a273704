"""A resource's state is a count of facts, and so is what one task adds to it and takes from it."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    name: str
    """Unique. It is the proposal's reason, which is how its action is found in the journal."""
    resource: str
    operation: str
    params: dict
    change: Counter
    """What doing it exactly once does."""
    loses: tuple[str, ...] | None = None
    """Only for a schema change: the values that it destroys."""


def difference(after, before):
    """Unlike `after - before`, it keeps what is negative."""
    return Counter({it: n for it in {*after, *before} if (n := after[it] - before[it])})
