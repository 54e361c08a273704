"""What the checker should know about the messages that an operation changes."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase

from ....application.ports.resource import ResourceConfig
from ....domain.facts import Facts, Finding
from ..common.hints import hinted
from .folders import Folders
from .messages import Shift


def facts_about(
    folders: Folders, config: ResourceConfig, shifts: Sequence[Shift], now: datetime
) -> Facts:
    deletes = any(
        old.folder != new.folder and folders.is_emptied(new.folder) for old, new in shifts
    )
    archive = folders.roles.get("archive")
    can_archive = archive and all(old.folder != archive for old, _ in shifts)
    return Facts(
        noun="messages",
        targets=tuple(str(before.place) for before, _ in shifts),
        findings=tuple(finding for finding in _findings(config, shifts, now) if finding.keys),
        can_narrow=True,
        gentler="archive" if deletes and can_archive else None,
        recency_matters=False,
        unit="message",
    )


def _findings(config: ResourceConfig, shifts: Sequence[Shift], now: datetime) -> Iterator[Finding]:
    since = now - timedelta(days=config.limits.recent_days)
    recent = (old for old, _ in shifts if datetime.fromisoformat(old.date) >= since)
    yield Finding("recent", frozenset(str(old.place) for old in recent), "date received")
    for kind, glob in hinted(config.hints):
        touched = (s for s in shifts if any(fnmatchcase(m.folder, glob) for m in s))
        yield Finding(kind, frozenset(str(old.place) for old, _ in touched), glob)
