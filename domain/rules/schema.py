"""The rules about changes to a database's schema. What they lose is also judged as a delete."""

from collections.abc import Iterator, Sequence

from ..schema_change import SchemaChange, SchemaFacts
from ..verdict import Category, Level, Risk, Severity
from .concern import Concern, listed

_CODE = ("function", "trigger", "policy", "rule")


def about_schema(schema: SchemaFacts) -> Iterator[Concern]:
    """An addition raises no concern."""
    if schema.is_reset:
        dropped = [it for it in schema.changes if it.change == "dropped"]
        tables = listed(it.name for it in dropped if it.object == "table")
        words = f"It resets the database, and drops {tables or 'a whole schema'}"
        yield _concern("blocked", "data_loss", "critical", words, len(dropped))
    if schema.untried:
        yield _concern("requires_review", "cascade_effect", "medium", schema.untried, 0)
    if schema.losses:
        words = f"It loses {listed((it.what for it in schema.losses), 8)}"
        count = sum(it.count for it in schema.losses)
        yield _concern("requires_review", "data_loss", "medium", words, count)
    if schema.unchecked:
        words = f"It changes rows of a table that it has renamed: {listed(schema.unchecked)}."
        yield Concern("requires_review", words, grounds=(words,))
    code = [it for it in schema.changes if it.object in _CODE]
    if code:
        words = f"It changes the database's own code, which a person must read: {_named(code)}"
        yield _concern("requires_review", "cascade_effect", "medium", words, len(code))
    in_use = [
        it
        for it in schema.changes
        if it.change != "created" and it.object not in (*_CODE, "comment")
    ]
    if in_use:
        words = f"The application may rely on what it changes: {_named(in_use)}"
        yield _concern("approved", "cascade_effect", "medium", words, len(in_use))


def _named(changes: Sequence[SchemaChange]) -> str:
    return listed(f"the {it.object} {it.name}" for it in changes)


def _concern(
    level: Level, category: Category, severity: Severity, words: str, count: int
) -> Concern:
    words = words.rstrip(".")
    risk = Risk(category=category, severity=severity, description=words, affected_count=count)
    return Concern(level, f"{words}.", risk, grounds=(words,))
