"""Events as CSV, escaped against formula injection."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from ...application.messages.answers import EventAnswer
from ...domain.audit.record import compact_json

COLUMNS = (
    "position", "timestamp", "type", "actor", "run_id", "action_id", "stream", "version", "data",
    "words",
)  # fmt: skip

# Where a cell can start: in some countries a spreadsheet splits at semicolons, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@\uff0d\uff0b\uff1d\uff20])")


def as_text(cell: str) -> str:
    """An apostrophe goes before whatever a spreadsheet would take for a formula."""
    return _FORMULA.sub(r"\1'", cell)


def header() -> bytes:
    return _written([COLUMNS])


def rows(events: Iterable[tuple[EventAnswer, str | None]]) -> bytes:
    """Each event, with the reason or message that came with it."""
    return _written(
        [
            event.position,
            f"{event.timestamp:%FT%T.%fZ}",
            *(
                as_text(text or "")
                for text in (event.type, event.actor, event.run_id, event.action_id, event.stream)
            ),
            event.version,
            compact_json(event.data).replace(";", r"\u003b"),
            as_text(words or ""),
        ]
        for event, words in events
    )


def _written(lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode(errors="backslashreplace")
