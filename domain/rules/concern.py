"""What one rule has to say about a case."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from ..verdict import Level, Risk


@dataclass(frozen=True)
class Concern:
    level: Level
    """The verdict is at least this strict."""
    reason: str
    """A sentence for the reasoning. Empty where another one says as much."""
    risk: Risk | None = None
    keys: Set[str] | None = None
    """The targets that the risk applies to. None where it may be any of them."""
    approvers: int = 1
    breaks_rule: bool = False
    """One of the users' own rules blocks it."""
    grounds: tuple[str, ...] = ()
    """Names for it that hold no count, by which verdicts are compared. Empty for mere size."""
    blocks_bulk_delete: bool = True
    """Whether a high risk here blocks an action that deletes several items."""
    rules_out: tuple[str, ...] = ()
    """The alternatives that it would block too."""


def level_for(risks: Iterable[Risk], *, bulk_delete: bool) -> Level:
    """What risks demand by their severity alone, whether a rule or a model found them."""
    if any(risk.severity in ("high", "critical") for risk in risks):
        return "blocked" if bulk_delete else "requires_review"
    return "approved"


def amount(count: float, unit: str) -> str:
    return f"{count:,.10g} {unit}{'' if count == 1 else 's'}"


def plural(noun: str) -> str:
    """A table may be named `contacts` or `Artist`, and no rule inflects either one safely."""
    is_plural = noun.lower().endswith("s") and not noun.lower().endswith(("ss", "us"))
    return noun if is_plural else f"{noun} records"


def some_of(count: int, noun: str) -> str:
    return f"1 of the {plural(noun)}" if count == 1 else f"{count:,} {plural(noun)}"


def size_in_words(size: int) -> str:
    for unit, each in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= each:
            return f"{size / each:,.1f} {unit}"
    return amount(size, "byte")


def listed(names: Iterable[str], most: int = 5) -> str:
    words = list(dict.fromkeys(names))
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
