"""Reads text as people's editors really save it."""

import codecs
import re
import tomllib
from typing import Any

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FENCED = re.compile(r"\A(\s*)```\w*\n(.*\n)```\s*\Z", re.DOTALL)
_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")


def decode(data: bytes) -> str:
    """UTF-8, or whatever a byte order mark says, with LF line ends. Raises `ValueError`."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8. Save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Without the code fence that it was copied with. Its lines keep their numbers."""
    return _FENCED.sub(r"\1\n\2", text)


def parse_toml(text: str) -> dict[str, Any]:
    """Outside quotes, a no-break space counts as a space. Raises `ValueError`."""
    lines = unfenced(text).split("\n")
    while True:
        try:
            return tomllib.loads("\n".join(lines))
        except tomllib.TOMLDecodeError as error:
            if (place := _PLACE.search(str(error))) is None:
                raise
            row, column = int(place[1]) - 1, int(place[2]) - 1
            before, after = lines[row][:column], lines[row][column:]
            if after.startswith(("“", "\u2018")):
                raise ValueError(f"line {row + 1} has curly quotes. Type straight ones") from None
            if not after.startswith("\xa0"):
                raise
            lines[row] = f"{before} {after[1:]}"
