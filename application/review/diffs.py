"""Two texts compared: each changed place with its context, or a statement of what is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from .json_places import json_places
from .text_places import Line, Place, Span, text_places

_LINE_COST = 40
"""In characters of a budget, so that it also limits the number of short lines."""


@dataclass
class Diff:
    places: list[tuple[str, list[Line]]] = field(default_factory=list)
    """Each one's title, which may be empty, and its lines."""
    omitted: str = ""
    """What is not shown, as a sentence."""

    def __str__(self) -> str:
        """For a terminal, with changed words marked as `git diff --word-diff` marks them."""
        lines = []
        for title, place in self.places:
            for at, line in enumerate(place):
                head = f"{title}: " if title and not at else ""
                head += f"{line.sign}{line.number} " if line.number else ""
                lines.append(head + "".join(map(_marked, line.spans)))
        return "\n".join(filter(None, [*lines, self.omitted]))


def compare(old: str, new: str, budget: int) -> Diff:
    """It shows about `budget` characters at most. Two JSON documents are compared by path."""
    places, diff = json_places(old, new) or text_places(old, new), Diff()
    for place in places:
        lines, budget, is_whole = _within(place, budget)
        if lines:
            diff.places.append((place.title, lines))
        if not is_whole:
            diff.omitted = _omitted(len(places), len(diff.places), is_cut=bool(lines))
            break
    return diff


def _within(place: Place, budget: int) -> tuple[list[Line], int, bool]:
    lines: list[Line] = []
    budget -= len(place.title)
    for line in place.lines():
        if budget <= 0:
            return lines, 0, False
        size = sum(len(it.text) for it in line.spans)
        if size > budget + _LINE_COST:
            return [*lines, line._replace(spans=list(_cut(line.spans, budget)))], 0, False
        lines.append(line)
        budget -= size + _LINE_COST
    return lines, budget, True


def _cut(spans: list[Span], budget: int) -> Iterator[Span]:
    """No span takes more than half, so that a long removal does not hide what replaces it."""
    most = max(budget // 2, _LINE_COST)
    for span in spans:
        if budget <= 0:
            return
        yield span._replace(text=span.text[:most])
        if len(span.text) > most:
            yield Span("gap", f"{len(span.text) - most:,} more characters")
        budget -= min(len(span.text), most)


def _omitted(total: int, shown: int, *, is_cut: bool) -> str:
    parts = ["the rest of this change"] if is_cut else []
    if more := total - shown:
        parts.append(f"{more:,} more of the {total:,} changed places")
    return f"Not shown: {', and '.join(parts)}."


def _marked(span: Span) -> str:
    marks = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}", "gap": "…({})…"}
    return marks[span.kind].format(span.text)
