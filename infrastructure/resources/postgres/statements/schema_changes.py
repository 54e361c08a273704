"""Decides from its words which DDL may run with the owner's rights. All else is refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .....application.ports.resource import NotPreviewable
from ...sql.dialect import POSTGRES, Token
from ...sql.transactions.splitting import words_in
from ..session.scripts import INTERNAL
from .mentions import Mentions, mentions_in, table_at
from .vetting import allowed_mentions

_NAME = r"\S+(?: \. \S+)*"
_ALLOWED = re.compile(
    r"create (?:unlogged )?table |create (?:unique )?index |create sequence "
    r"|create (?:or replace )?(?:(?:recursive )?view|function|procedure|(?:constraint )?trigger) "
    rf"|create type {_NAME} as enum |create schema (?:if not exists )?\S+$"
    r"|drop (?:table|index|(?:materialized )?view|sequence|type|schema|function|procedure|routine"
    r"|trigger) "
    r"|alter (?:table|sequence) "
    r"|alter (?:index|view|schema|function|procedure|routine|trigger|type) "
    r"|comment on (?:table|column|index|constraint|(?:materialized )?view|sequence|type|schema"
    r"|function|procedure|routine|trigger) "
    r"|truncate "
)
_TABLE = re.compile(
    rf"(?:alter table (?:if exists )?|create (?:unique )?index (?:\S+ ){{0,5}}?on "
    rf"|drop index concurrently (?:if exists )?)(?:only )?(?P<name>{_NAME})"
)
_ON_A_TABLE = re.compile(
    r"(?:add|drop|rename|alter|validate|set schema) |disable row level security$"
)
_ON_OTHERS = re.compile(
    r".* (?:rename (?:column \S+ )?to \S+|set schema \S+|(?:add|rename) value .*)"
)
_QUICK = re.compile(
    r"(?:rename|set schema|drop) |alter (?:column )?\S+ (?:set default|drop default|drop not null)"
    r"|add .* not valid$|disable "
)
_CONVERTS = re.compile(r"alter (?:column )?\S+ (?:set data )?type .* using\b")
_NEW_OWNER = re.compile(r"(?<! rename)(?<! column)(?<! constraint) owner to ")
_SCANS = {
    "check", "unique", "primary", "references", "foreign", "exclude", "generated", "serial",
    "bigserial", "smallserial",
}  # fmt: skip
_REFUSED_WORDS = {
    ("using", "index", "tablespace"): "A tablespace cannot be chosen",
    ("security", "definer"): "A SECURITY DEFINER function would have the owner's rights",
    ("pg_temp", "."): "Write CREATE TEMP TABLE for a temporary table",
}


@dataclass(frozen=True)
class Ddl:
    text: str
    verb: str
    kind: str
    """The first word of what it is about, such as `table`."""
    mentions: Mentions
    table: str | None = None
    """As written: the one that it alters or indexes, or an index that it drops concurrently."""
    is_quick: bool = True
    """It reads no row of that table, unless a function in it is volatile."""
    is_concurrent: bool = False
    index: str = ""
    converted: frozenset[str] = frozenset()
    """The columns that it computes anew with USING, whether or not their type changes."""
    referenced: frozenset[str] = frozenset()
    """The tables that a foreign key of its own looks into, or whose definition it copies."""
    computed: frozenset[str] = frozenset()
    """Those of `converted` whose USING does more than cast the column."""

    @property
    def evaluates(self) -> bool:
        """Whether running it can run its expressions, or those that the tables already have."""
        return self.kind in ("table", "index") or self.verb in ("drop", "truncate")


def vet_ddl(text: str) -> Ddl:
    """Raises `NotPreviewable` or `InvalidOperation`. The server refuses a second statement."""
    tokens = list(POSTGRES.tokens(text))
    while tokens[-1].text == ";":
        tokens.pop()
    words, verb = f"{words_in(tokens)} ", tokens[0].keyword
    if not (_ALLOWED.match(words) or _ALLOWED.match(words.rstrip())):
        raise refused(
            f"{' '.join(it.text for it in tokens[:2]).upper()} is not a schema change "
            "that the ledger can preview and undo"
        )
    modifiers = ("unlogged", "unique", "or", "replace", "recursive", "constraint", "on")
    kind = next((it.keyword for it in tokens[1:] if it.keyword not in modifiers), "")
    mentions = allowed_mentions(tokens)
    if kind in ("function", "procedure") and verb == "create":
        mentions = mentions_in(text)
    _require_plain(tokens, verb, kind, mentions)
    named = _TABLE.match(words)
    start, end = (words[:at].count(" ") for at in named.span("name")) if named else (0, 0)
    is_quick = verb == "drop" or (verb, kind) != ("create", "index")
    actions = _actions(tokens[end + 1 :]) if (verb, kind) == ("alter", "table") else []
    if actions:
        is_quick = all(list(map(_is_quick, actions)))  # In a list, as any of them may be refused.
    elif verb == "alter" and kind != "sequence" and not _ON_OTHERS.fullmatch(_outer(tokens)):
        raise refused(f"ALTER {kind.upper()} can only rename it, or move it to another schema")
    is_concurrent = kind == "index" and "concurrently" in words.split()[2:4]
    before_table = [it for it in tokens[:start] if it.keyword not in ("on", "only")]
    index = (tokens[end] if verb == "drop" else before_table[-1]).value if is_concurrent else ""
    conversions = [it for it in actions if _CONVERTS.match(_outer(it))]
    return Ddl(
        text,
        verb,
        "table" if verb == "truncate" else kind,
        mentions,
        "".join(it.text for it in tokens[start : end + 1]) if named else None,
        is_quick,
        is_concurrent,
        "" if index == "concurrently" else index,
        frozenset(_column_of(it).value for it in conversions),
        frozenset(_referenced(tokens) if kind == "table" else ()),
        frozenset(_column_of(it).value for it in conversions if not _only_casts(it)),
    )


def refused(why: str) -> NotPreviewable:
    return NotPreviewable("irreversible", f"{why}.")


def _require_plain(tokens: Sequence[Token], verb: str, kind: str, mentions: Mentions) -> None:
    keywords = [it.keyword or it.value for it in tokens]
    for sequence, why in _REFUSED_WORDS.items():
        places = range(len(keywords))
        if any(tuple(keywords[at : at + len(sequence)]) == sequence for at in places):
            raise refused(why)
    outer = _outer(tokens).split()
    if _NEW_OWNER.search(" ".join(outer)):
        raise refused("Owners and privileges cannot be changed")
    if (verb, kind) == ("create", "table") and "as" in outer:
        raise refused(
            "CREATE TABLE AS would run its query as the owner. Create the table, and fill it with "
            "INSERT … SELECT in the same transaction"
        )
    if "tablespace" in outer or "inherits" in outer:
        raise refused("TABLESPACE and INHERITS are not allowed in a schema change")
    texts = (*mentions.names, *mentions.strings)
    for schema in INTERNAL:
        if any(schema in text.lower() for text in texts):
            raise refused(f"'{schema}' is internal, and no statement may use it")


def _referenced(tokens: Sequence[Token]) -> Iterator[str]:
    for at, (before, word) in enumerate(pairwise(it.keyword for it in tokens[:-1]), 2):
        if word == "references" or (word == "like" and before in ("(", ",")):
            yield tokens[table_at(tokens, at)].value


def _outer(tokens: Sequence[Token]) -> str:
    return " ".join(it.keyword or "_" for it in tokens if not it.depth)


def _actions(tokens: Sequence[Token]) -> list[list[Token]]:
    actions: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == "," and not token.depth:
            actions.append([])
        else:
            actions[-1].append(token)
    return actions


def _column_of(action: Sequence[Token]) -> Token:
    return action[2 if action[1].keyword == "column" else 1]


def _only_casts(conversion: Sequence[Token]) -> bool:
    start = [it.keyword for it in conversion].index("using") + 1
    using = "".join(it.text for it in conversion[start:]).replace('"', "")
    name, type = re.escape(_column_of(conversion).value), r"[\w.(),\[\]]+"
    return bool(re.fullmatch(rf"(?i){name}(::{type})*|cast\({name}as{type}\)", using))


def _is_quick(action: Sequence[Token]) -> bool:
    words = _outer(action)
    if not _ON_A_TABLE.match(words):
        raise refused(
            f"ALTER TABLE … {words.upper()[:60]} is not allowed. It can add, alter, rename and "
            "drop columns and constraints, and rename or move the table"
        )
    return bool(_QUICK.match(words)) or (words[:4] == "add " and _SCANS.isdisjoint(words.split()))
