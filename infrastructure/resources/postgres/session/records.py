"""A row's cells, and PostgreSQL's texts for them: a record such as `(1,"a b",)`, and COPY's."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .....domain.effect import Cell

_CELL = re.compile(r'(?:(")((?:[^"]++|"")*+)"|([^,]*+)),', re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[\\"(), \t\n\r\v\f]')
_ESCAPES = str.maketrans(
    {"\\": r"\\", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\v": r"\v"}
)
_NULL = "\0"
"""No text in PostgreSQL holds it."""


def cells_of(record: str) -> list[str | None]:
    inner = record[1:-1]
    if '"' not in inner:
        return [cell or None for cell in inner.split(",")]
    if '""' not in inner and "\\" not in inner:
        pieces = inner.split('"')
        if "," not in "".join(pieces[1::2]):  # Most rows: quotes only around times and names.
            return [cell or None for cell in "".join(pieces).split(",")]
    return [
        quoted.replace('""', '"').replace("\\\\", "\\") if quote else plain or None
        for quote, quoted, plain in _CELL.findall(inner + ",")
    ]


def fingerprint(cells: Iterable[Cell]) -> str:
    """Names a row that has no key. `fingerprint_sql` gives the same."""
    record = "(" + ",".join("" if cell is None else _spelt(str(cell)) for cell in cells) + ")"
    return hashlib.sha256(record.encode()).hexdigest()[:32]


def fingerprint_sql(record: str) -> str:
    return f"left(encode(sha256(convert_to({record}, 'UTF8')), 'hex'), 32)"


def copy_lines(images: Sequence[Any]) -> bytes:
    """In COPY's text format, spelt as PostgreSQL spells it, so that they can be compared."""
    text = _joined(images)
    # Most batches need no escapes, and a few searches of the whole show that.
    separators = text.count("\t") + text.count("\n")
    if separators != sum(map(len, images)) or any(it in text for it in "\\\b\f\r\v"):
        text = _joined([[cell and cell.translate(_ESCAPES) for cell in it] for it in images])
    return text.replace(_NULL, "\\N").encode()


def _joined(images: Sequence[Any]) -> str:
    try:
        lines = list(map("\t".join, images))
    except TypeError:
        lines = ["\t".join([_NULL if cell is None else cell for cell in it]) for it in images]
    return "\n".join([*lines, ""])


def _spelt(cell: str) -> str:
    if cell and not _NEEDS_QUOTES.search(cell):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '""') + '"'
