"""Reads a cell as a moment in time, in the spellings that databases usually hold."""

from datetime import UTC, datetime, time, timedelta

from .effect import Cell

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_JULIAN_EPOCH = 2_440_587.5
# A bare number is only taken for a time between 1980 and 2200.
_EARLIEST, _LATEST = 315_532_800, 7_258_118_400


def moment_of(cell: Cell) -> datetime | None:
    """ISO 8601 text (UTC by default), Unix time (s to ns), a Julian day, YYYYMMDD."""
    if isinstance(cell, str):
        if _is_spelled_out(cell):
            return _from_text(cell)
        try:
            cell = float(cell)
        except ValueError:
            return None
    if not isinstance(cell, int | float):
        return None
    if 1980_01_01 <= cell <= 2199_12_31 and cell == int(cell):
        return _from_text(str(int(cell)))
    for seconds in (cell, cell / 1e3, cell / 1e6, cell / 1e9, (cell - _JULIAN_EPOCH) * 86_400):
        if _EARLIEST <= seconds <= _LATEST:
            return _EPOCH + timedelta(seconds=seconds)
    return None


def _is_spelled_out(cell: Cell) -> bool:
    return isinstance(cell, str) and cell[4:5] in ("-", "/") and cell[:4].isdigit()


def _from_text(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.strip().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def may_be_a_stamp(cell: Cell) -> bool:
    """A bare number must be near the present, since many a total reads as some time.

    A Unix time may also be an expiry, up to about a year ahead.
    """
    if (moment := moment_of(cell)) is None or _is_spelled_out(cell):
        return moment is not None
    is_unix_time = float(str(cell)) >= _EARLIEST
    return -2 < (moment - datetime.now(UTC)) / timedelta(days=1) < (400 if is_unix_time else 2)


def is_a_day(cell: Cell) -> bool:
    moment = moment_of(cell)
    return moment is not None and may_be_a_stamp(cell) and moment.time() == time()


def is_near_the_present(cell: Cell) -> bool:
    """Within two days, which allows for a bare date in any time zone."""
    moment = moment_of(cell)
    return moment is not None and abs(moment - datetime.now(UTC)) < timedelta(days=2)


def is_fresh(cell: Cell) -> bool:
    """Whether the clock may have given it just now, as a stamp or an expiry."""
    moment = moment_of(cell) if may_be_a_stamp(cell) else None
    return moment is not None and moment > datetime.now(UTC) - timedelta(days=2)


def is_later(cell: Cell, than: Cell) -> bool:
    one, other = moment_of(cell), moment_of(than)
    return one is not None and other is not None and one > other
