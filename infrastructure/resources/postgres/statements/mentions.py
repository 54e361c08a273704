"""What a piece of SQL names, calls and writes, going by its words alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from ...sql.dialect import POSTGRES, Token

VERBS = ("insert", "update", "delete")
_CLAUSES = {"set": "set", "from": "from", "using": "from"}
_CLAUSES |= dict.fromkeys(("select", "where", "group", "order", "returning", "values"), "")
_RELATIVE_TIMES = ("now", "today", "tomorrow", "yesterday")
_AROUND_A_VALUE = {"(", ")", ",", ".", "::", "as", "cast", "pg_catalog"}
_TYPES_OF_A_NAME = {"regclass", "text", "varchar"}

Argument = Sequence[Token]
"""Without its brackets, commas and casts. It is empty if the words do not show it."""


@dataclass
class Mentions:
    names: set[str] = field(default_factory=set)
    """Every word and quoted name."""
    calls: set[str] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)
    """Names after a dot. PostgreSQL reads `x.f` as `f(x)` if there is no such column."""
    sources: set[str] = field(default_factory=set)
    """Names that stand where a table could."""
    writes: set[tuple[str, str]] = field(default_factory=set)
    """A verb, and the table's name without its schema."""
    assigned: set[str] = field(default_factory=set)
    """The columns in SET clauses."""
    strings: list[str] = field(default_factory=list)
    """Text that a function could run as SQL."""
    draws: list[Argument] = field(default_factory=list)
    """Of each call of nextval."""

    @classmethod
    def of_all(cls, parts: Iterable["Mentions"]) -> "Mentions":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def add(self, other: "Mentions") -> None:
        self.names |= other.names
        self.calls |= other.calls
        self.fields |= other.fields
        self.sources |= other.sources
        self.writes |= other.writes
        self.assigned |= other.assigned
        self.strings += other.strings
        self.draws += other.draws

    def note_string(self, text: str) -> None:
        self.strings.append(text)
        if len(text) < 20 and text.strip().lower() in _RELATIVE_TIMES:
            self.calls.add("now")


@lru_cache(maxsize=4096)
def mentions_in(definition: str) -> Mentions:
    """For a function or a view. In one that runs dynamic SQL, strings are read as SQL too."""
    tokens = list(POSTGRES.tokens(definition))
    words = {token.keyword for token in tokens}
    if "execute" in words or "function" in words:
        for string in [it for token in tokens if token.kind == "literal" for it in token.strings()]:
            tokens += POSTGRES.tokens(f";{string}")
    return mentions_of(tokens)


def mentions_of(tokens: Sequence[Token]) -> Mentions:
    found, clauses = Mentions(), [""]  # The clause in progress, within each open bracket.
    bare = ["", *(token.keyword for token in tokens), ""]
    verbs, target = [verb for verb in VERBS if verb in bare], -1
    upserts = "conflict" in bare
    for at, token in enumerate(tokens):
        before, word, after = bare[at : at + 3]
        starts_an_item = before in ("set", "from", ",", "(", "join", "using", "only")
        if token.kind == "literal":
            for string in token.strings():
                found.note_string(string)
        elif word == "(":
            clauses.append(clauses[-1] if starts_an_item else "")
        elif word == ")":
            clauses = clauses[:-1] or [""]
        elif word == ";":
            clauses = [""]
        elif token.kind in ("word", "name"):
            found.names.add(token.value)
            if after == "(" and at != target:
                found.calls.add(token.value)
            elif before == "." and at != target:
                found.fields.add(token.value)
            if token.value == "nextval" and (after == "(" or before == "."):
                found.draws.append(_argument_after(tokens, at) if after == "(" else ())
            if starts_an_item and clauses[-1] == "set":
                found.assigned.add(token.value)
            if (starts_an_item and clauses[-1] == "from") or before == "table":
                found.sources.add(tokens[table_at(tokens, at)].value)
            if before not in (".", "as", "distinct"):
                clauses[-1] = _CLAUSES.get(word, clauses[-1])
            if word == "update" and before not in ("for", "key", "do", "on") and after != "set":
                found.writes.add(("update", tokens[table_at(tokens, at + 1)].value))
            elif (word, after) in (("insert", "into"), ("delete", "from"), ("merge", "into")):
                does = verbs if word == "merge" else [word]
                does = [*does, "update"] if word == "insert" and upserts else does
                target = table_at(tokens, at + 2)
                found.writes |= {(verb, tokens[target].value) for verb in does}
    return found


def _argument_after(tokens: Sequence[Token], at: int) -> Argument:
    inside = takewhile(lambda n: tokens[n].depth > tokens[at].depth, range(at + 2, len(tokens)))
    return [
        tokens[n]
        for n in inside
        if tokens[n].keyword not in _AROUND_A_VALUE
        if not (
            tokens[n].keyword in _TYPES_OF_A_NAME and tokens[n - 1].keyword in ("::", "as", ".")
        )
    ]


def table_at(tokens: Sequence[Token], at: int) -> int:
    """Past ONLY and the schema's name."""
    while at + 1 < len(tokens) and tokens[at].keyword in ("only", "("):
        at += 1
    while at + 2 < len(tokens) and tokens[at + 1].keyword == ".":
        at += 2
    return min(at, len(tokens) - 1)
