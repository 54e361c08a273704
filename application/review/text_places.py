"""Where two texts differ: by line, and within the changed lines by word."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, count
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

CONTEXT_LINES, CONTEXT_CHARACTERS = 2, 48

_MOST_WORK = 2**31
"""Length times distance. Sequences that differ by more are shown as replaced whole."""
_MOST_MARKED = 400_000
"""Of the characters of adjacent changed lines. With more, each pair of lines is compared alone."""
_WORD = re.compile(r"\w{1,64}|[^\S\n]+|.", re.DOTALL)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MIXED_SCRIPTS = re.compile(r"[A-Za-z][\u0370-\u052f]|[\u0370-\u052f][A-Za-z]")
_UNSEEN = re.compile("[\u034f\u200c\u200d\ufe00-\ufe0f]")

Kind = Literal["same", "removed", "added", "gap"]


class Span(NamedTuple):
    kind: Kind
    text: str
    """For a gap, what is left out, in words."""


class Line(NamedTuple):
    spans: list[Span]
    sign: Literal[" ", "-", "+"] = " "
    number: int | None = None
    """None where one line has both the old and the new words."""


class Place(NamedTuple):
    title: str
    lines: Callable[[], Iterable[Line]]
    """Worked out only for a place that is shown."""


class Block(NamedTuple):
    """A stretch of the old sequence, and what replaces it in the new one."""

    old: range
    new: range


def changed_blocks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Block]:
    # The library compares hashes, which can collide. Numbers that we give out cannot.
    numbers = dict(zip({*old, *new}, count()))
    a, b = [numbers[it] for it in old], [numbers[it] for it in new]
    most = _MOST_WORK // max(len(a), len(b), 1)
    distance = Levenshtein.distance(a, b, score_cutoff=most, score_hint=32)
    if distance > most:
        return [Block(range(len(a)), range(len(b)))]
    blocks: list[Block] = []
    for tag, i, i_end, j, j_end in Levenshtein.opcodes(a, b, score_hint=distance).as_list():
        if tag != "equal":
            if blocks and blocks[-1].old.stop == i:
                i, j = (it.start for it in blocks.pop())
            blocks.append(Block(range(i, i_end), range(j, j_end)))
    return blocks


def text_places(old: str, new: str) -> list[Place]:
    if "\n" not in old and "\n" not in new:
        return places_in_a_line(old, new)
    before, after = _LINE.findall(old), _LINE.findall(new)
    hunks = _near_together(changed_blocks(before, after), 2 * CONTEXT_LINES)
    return [Place("", partial(_hunk, before, after, it)) for it in hunks]


def places_in_a_line(old: str, new: str) -> list[Place]:
    return [
        Place(
            f"Character {it[0].old.start + 1:,}" if len(old) > 1_000 else "",
            partial(_inline, old, new, it),
        )
        for it in _near_together(_changed_words(old, new), 2 * CONTEXT_CHARACTERS)
    ]


def told_apart(old: str, new: str) -> tuple[str, str]:
    """Texts that would be drawn alike, such as two encodings of an accent, are spelt out."""

    def drawn(text: str) -> str:
        return unicodedata.normalize("NFKC", _UNSEEN.sub("", text))

    def spelt(text: str) -> str:
        return text.encode("ascii", "backslashreplace").decode()

    if old.isascii() and new.isascii():
        return old, new
    is_alike = drawn(old) == drawn(new) or any(map(_MIXED_SCRIPTS.search, (old, new)))
    return (spelt(old), spelt(new)) if is_alike else (old, new)


def _changed_words(old: str, new: str) -> list[Block]:
    """In characters. Changes with only a space between them are one change."""
    before, after = _WORD.findall(old), _WORD.findall(new)
    at, to = (list(accumulate(map(len, it), initial=0)) for it in (before, after))
    blocks: list[Block] = []
    for a, b in changed_blocks(before, after):
        i, j = at[a.start], to[b.start]
        if blocks and old[blocks[-1].old.stop : i] == " ":
            i, j = (it.start for it in blocks.pop())
        blocks.append(Block(range(i, at[a.stop]), range(j, to[b.stop])))
    return blocks


def _near_together(blocks: Iterable[Block], apart: int) -> list[list[Block]]:
    groups: list[list[Block]] = []
    for block in blocks:
        if not groups or block.old.start - groups[-1][-1].old.stop > apart:
            groups.append([])
        groups[-1].append(block)
    return groups


def _spans(old: str, new: str, blocks: Iterable[Block], start: int, stop: int) -> Iterator[Span]:
    for a, b in blocks:
        removed, added = told_apart(old[a.start : a.stop], new[b.start : b.stop])
        yield from (
            Span("same", old[start : a.start]),
            Span("removed", removed),
            Span("added", added),
        )
        start = a.stop
    yield Span("same", old[start:stop])


def _inline(old: str, new: str, blocks: list[Block]) -> list[Line]:
    start = max(blocks[0].old.start - CONTEXT_CHARACTERS, 0)
    stop = blocks[-1].old.stop + CONTEXT_CHARACTERS
    spans = [
        Span("same", "…" if start else ""),
        *_spans(old, new, blocks, start, stop),
        Span("same", "…" if stop < len(old) else ""),
    ]
    return [Line([it for it in spans if it.text])]


def _hunk(before: list[str], after: list[str], blocks: list[Block]) -> Iterator[Line]:
    def context(old: range, shift: int) -> Iterator[Line]:
        for at in old:
            yield Line(_tidied([Span("same", before[at])]), " ", at + shift + 1)

    start = max(blocks[0].old.start - CONTEXT_LINES, 0)
    for a, b in blocks:
        yield from context(range(start, a.start), b.start - a.start)
        old, new = "".join(before[a.start : a.stop]), "".join(after[b.start : b.stop])
        if len(a) == len(b) and (len(a) > 8 or len(old) > _MOST_MARKED):  # Keep pairs together.
            for i, j in zip(a, b, strict=True):
                yield from _replaced(before[i], after[j], i, j)
        else:
            yield from _replaced(old, new, a.start, b.start)
        start = a.stop
    yield from context(range(start, min(start + CONTEXT_LINES, len(before))), b.stop - a.stop)


def _replaced(old: str, new: str, old_at: int, new_at: int) -> Iterator[Line]:
    is_huge = len(old) + len(new) > 2 * _MOST_MARKED and old.count("\n") > 1
    blocks = [Block(range(len(old)), range(len(new)))] if is_huge else _changed_words(old, new)
    spans = list(_spans(old, new, blocks, 0, len(old)))
    # A line's end is shown only where it is the change.
    shows_ends = bool(old and new) and old.endswith("\n") != new.endswith("\n")
    for at, line in enumerate(_lines(it for it in spans if it.kind != "added"), old_at + 1):
        yield Line(_tidied(line, keep_end=shows_ends), "-", at)
    for at, line in enumerate(_lines(it for it in spans if it.kind != "removed"), new_at + 1):
        yield Line(_tidied(line, keep_end=shows_ends), "+", at)


def _lines(spans: Iterable[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    for kind, text in spans:
        for found in _LINE.finditer(text):
            line.append(Span(kind, found[0]))
            if found[0].endswith("\n"):
                yield line
                line = []
    if line:
        yield line


def _tidied(line: list[Span], *, keep_end: bool = False) -> list[Span]:
    """Without its end, and with the middle of any long unchanged stretch left out."""
    spans = []
    for kind, text in line:
        if kind == "same":
            text = text.removesuffix("\n").removesuffix("\r") if text[-1] == "\n" else text
        elif not keep_end:
            text = text.removesuffix("\n")
        if kind == "same" and (hidden := len(text) - 2 * CONTEXT_CHARACTERS) > 200:
            spans.append(Span(kind, text[:CONTEXT_CHARACTERS]))
            spans.append(Span("gap", f"{hidden:,} unchanged characters"))
            text = text[-CONTEXT_CHARACTERS:]
        spans.append(Span(kind, text))
    return [it for it in spans if it.text]
