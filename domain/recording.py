"""Tool calls that are recorded after they ran, and which of them a change belongs to.

Hooks import this on every call, so it must not import pydantic.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

UNFINISHED = "Its call has not ended, so this may be someone else's work."


class Call(NamedTuple):
    id: str
    run_id: str
    tool: str
    reason: str
    """Its command."""
    files: tuple[str, ...] = ()
    """For a tool that edits the files that it names: their absolute paths."""
    principal: str = ""
    process: int | None = None
    """One that lives for as long as the call does, if that is known."""

    def is_same_as(self, other: "Call") -> bool:
        return (self.id, self.run_id) == (other.id, other.run_id)


class Share(NamedTuple):
    """Changes, and the calls of one run that may have made them."""

    calls: tuple[Call, ...]
    paths: list[str]
    doubt: str | None
    """Why they may not be this run's work."""


def shares_of(
    paths: Iterable[str], root: str, running: Sequence[Call], ending: Call | None
) -> Iterator[Share]:
    """For the paths that changed while these calls ran. With none running, they are nobody's."""
    commands = tuple(it for it in running if not it.files)
    groups: dict[tuple[tuple[Call, ...], bool], list[str]] = {}
    for path in paths if running else ():
        place = f"{root}/{path}/"
        naming = tuple(it for it in running if any(f"{f}/".startswith(place) for f in it.files))
        suspects = naming or commands
        groups.setdefault((suspects or tuple(running), bool(suspects)), []).append(path)
    for (calls, is_likely), changed in groups.items():
        run_ids = list(dict.fromkeys(it.run_id for it in calls))
        for run_id in run_ids:
            doubt = None if ending in calls else UNFINISHED
            if others := [it for it in run_ids if it != run_id]:
                doubt = f"A call of the run {' and '.join(others)} ran at the same time."
            if not is_likely:
                doubt = "It changed while a tool was editing another file."
            yield Share(tuple(it for it in calls if it.run_id == run_id), changed, doubt)
