"""Finds the dates in a row, and says whether they make it recent or still due."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from .....domain.effect import Image
from .....domain.errors import InvalidSettings
from .....domain.facts import FindingKind, Hints
from .....domain.moments import moment_of
from ..schema import Column, Table
from .archiving import USUAL_COLUMNS
from .naming import is_an_expiry, is_glob, is_named_by, words_in

_NAMED_AS_A_TIME = re.compile(
    r"\b(?:at|on|date|time|timestamp|datetime|ts|epoch|when|due|deadline|starts?|ends?|until"
    r"|created|updated|modified|expires?|expiry|[cm]time)\b|^last "
)
_OF_THE_PAST = re.compile(r"\b(?:created?|updated?|modified|edited|inserted|last|[cm]time)\b")
_A_BIRTH = re.compile(r"\b(?:dob|birth\w*|born)\b")
_NEVER = timedelta(days=365 * 50)
"""A date this far off, such as 9999-12-31, stands for none."""


@dataclass(frozen=True)
class DateColumn:
    at: int
    name: str
    source: str
    shows_activity: bool
    can_be_due: bool
    any_spelling: bool
    """Else only text that is plainly a date counts, since any number could pass for one."""


def is_declared_a_date(column: Column) -> bool:
    kind = column.type.casefold()
    return "date" in kind or "time" in kind or bool(_NAMED_AS_A_TIME.search(words_in(column.name)))


def is_a_modification_stamp(column: str) -> bool:
    return bool(re.search(r"\b(?:updated?|modified|mtime)\b", words_in(column)))


def activity_column(table: Table, hints: Hints) -> str | None:
    for glob, name in hints.activity_columns.items():
        if is_named_by([glob], table.name):
            if found := [it for it in table.stored if it.casefold() == name.casefold()]:
                return found[0]
            if not is_glob(glob):
                raise InvalidSettings(
                    f"activity_columns in the settings names '{name}', which is not a stored "
                    f"column of '{table.name}'. Correct it."
                )
    return None


def date_columns(table: Table, columns: Sequence[str], hints: Hints) -> list[DateColumn]:
    hinted = activity_column(table, hints)
    archiving = [c for glob, c in hints.archive_columns.items() if is_named_by([glob], table.name)]
    ignored = {name.casefold() for name in (*USUAL_COLUMNS, *archiving)}
    found = []
    for column in table.columns:
        name, words = column.name, words_in(column.name)
        if name not in columns:
            continue
        declared = name == hinted or is_declared_a_date(column)
        is_text = not column.type or re.search("text|char|clob|any", column.type.casefold())
        if name != hinted and (
            not (declared or is_text) or name.casefold() in ignored or _A_BIRTH.search(words)
        ):
            continue
        found.append(
            DateColumn(
                at=columns.index(name),
                name=name,
                source=f"{table.name}.{name}",
                shows_activity=name == hinted if hinted else not is_an_expiry(name),
                can_be_due=name != hinted and not _OF_THE_PAST.search(words),
                any_spelling=declared,
            )
        )
    return found


class Period:
    """The recent period, which ends now."""

    def __init__(
        self, now: datetime, days: float, loaded: Callable[[str], datetime | None] = lambda _: None
    ) -> None:
        """`loaded` gives, for a column, a time up to which its dates show no activity."""
        self._loaded = cache(loaded)
        self._now, self._since = now, now - timedelta(days=days)
        # Most dates are old, and text that sorts before this is, in any zone, without being parsed.
        self._surely_old = f"{self._since - timedelta(days=2):%Y-%m-%d}"

    def read(self, image: Image, columns: Sequence[DateColumn]) -> dict[FindingKind, str]:
        """For each of `recent` and `scheduled` that holds, a column that shows it."""
        found: dict[FindingKind, str] = {}
        for column in columns:
            cell = image[column.at]
            if type(cell) is str and cell[4:5] == "-":
                if cell < self._surely_old or len(cell) > 40:
                    continue
            elif cell is None or not column.any_spelling:
                continue
            moment = moment_of(cell)
            if moment is None or moment < self._since or moment - self._now > _NEVER:
                continue
            if moment > self._now and column.can_be_due:
                found.setdefault("scheduled", column.source)
            elif column.shows_activity:  # Local time with no zone can seem to be hours ahead.
                loaded = self._loaded(column.name)
                if loaded is None or moment > loaded:
                    found.setdefault("recent", column.source)
        return found
