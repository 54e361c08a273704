"""How much an answer may hold, and values as a model is shown them."""

import json
from bisect import bisect_right
from typing import Any

from ...domain.plain_data import quote_large_integers

ANSWER_CHARACTERS = 24_000


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def data_line(value: Any) -> str:
    """A model's host may be JavaScript, which would round a large integer on its way back."""
    return quote_large_integers(compact(value))


def fitted(line: str, room: int = ANSWER_CHARACTERS) -> str:
    if len(line) <= room:
        return line
    return f"{line[:room]}\nCUT SHORT, by {len(line) - room:,} characters. Ask for a smaller part."


def start_that_fits(text: str, room: int) -> str:
    """The longest start of the text whose JSON takes no more than `room` characters."""
    lengths = range(1, min(len(text), room) + 1)
    return text[: bisect_right(lengths, room, key=lambda length: len(compact(text[:length])))]
