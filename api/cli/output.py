"""Printing. Whatever an agent or a database supplied stays text: no markup, no escape codes."""

import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from ...domain.errors import LedgerError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

T = TypeVar("T")


def printable(text: str) -> str:
    """Spell out control and direction characters, which could repaint what a reviewer sees."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 160
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """Print a line. Embedded newlines are marked, so that data cannot imitate our own output."""
    from rich.text import Text

    line = text.lstrip("\n")
    marked = text.removesuffix(line) + line.replace("\n", "\n  | ")
    console(stderr=stderr).print(Text(printable(marked), style), soft_wrap=True)


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(value, indent=2, default=to_jsonable_python))


def print_list(items: Iterable[Any]) -> None:
    print_json({"items": list(items), "next_cursor": None})


def at_most(items: Iterable[T], limit: int) -> list[T]:
    """The first `limit` items, with a notice if there are more."""
    listed = list(islice(items, limit + 1))
    if len(listed) > limit:
        say(f"There are more than these {limit:,}. Raise --limit.", "dim", stderr=True)
    return listed[:limit]


def cell(value: Any, limit: int = 200) -> "Text":
    from rich.text import Text

    if isinstance(value, Text):
        return value
    if isinstance(value, datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S}"
    elif isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    text = "" if value is None else str(value)
    if len(text) > limit:
        text = f"{text[:limit]}… ({len(text):,} characters)"
    return Text(printable(text))


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], *, whole: str = "") -> None:
    """The column named `whole` is never folded, so that its IDs can be copied."""
    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(cell(header), overflow="fold", no_wrap=header == whole)
    for row in rows:
        grid.add_row(*map(cell, row))
    console().print(grid)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


@contextmanager
def working(
    what: str, done_and_total: Callable[[], tuple[int, int]] | None = None
) -> Iterator[None]:
    """Show on a terminal that long work is going on and, where that is known, how far it is."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    stop = threading.Event()
    with Progress(*columns, console=console(stderr=True), transient=True) as progress:
        task = progress.add_task(what, total=None)

        def follow() -> None:
            while done_and_total and not stop.wait(0.5):
                with suppress(LedgerError):  # The work itself will report it.
                    done, total = done_and_total()
                    progress.update(
                        task, completed=done, total=total, description=f"{what} {done:,}/{total:,}"
                    )

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join()
