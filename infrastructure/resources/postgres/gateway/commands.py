"""Says from its words what each of a client's statements is, and refuses those that may not run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from .....application.ports.gateway import ClientError
from .....domain.errors import InvalidOperation
from ...sql.dialect import POSTGRES, Token
from ...sql.statement_cache import LONGEST_REMEMBERED, remembered
from ...sql.transactions.commands import SCHEMA_VERBS
from ...sql.transactions.script import only_on_temporary_tables
from ...sql.transactions.splitting import is_within_a_body, words_in
from ...sql.transactions.temporary_tables import tables_named_by, temporary_table_made_by
from ..statements.mentions import Mentions
from ..statements.scripts import block_in
from ..statements.vetting import (
    READS,
    SCHEMA_CHANGES,
    WRITES,
    Vetted,
    allowed_mentions,
    gives_rows,
    schema_change,
)

Kind = Literal[
    "begin", "commit", "rollback", "discard", "empty", "schema", "session", "rows", "temporary"
]
"""The gateway itself carries out the first six. A `session` statement uses no table."""

_PLANNED = {*READS, *WRITES, "explain", "declare"}
_UNPLANNED = {"call", "copy", "do", "execute", "prepare", "fetch", "move"}
_OF_THE_SESSION = {
    "show",
    "set",
    "reset",
    "close",
    "deallocate",
    "unlisten",
    "savepoint",
    "release",
}
_ENDING = re.compile(
    r"(commit|end|rollback|abort)(?: work| transaction)?(?: and(?P<no> no)? chain)?"
)
_TWO_PHASE = re.compile(r"prepare transaction (?!as |\()|commit|rollback prepared")
_SETTING = re.compile(r"set (?:local |session (?!authorization))?(\w+(?: \. \w+)*)")
_OWN_SETTINGS = ("safety_ledger.reason", "safety_ledger.wait_seconds")
_OF_OTHER_SESSIONS = {"pg_stat_activity", "pg_stat_statements"}
_REFUSED = {
    "lock": "LOCK would hold up the application. Lock single rows, with SELECT … FOR UPDATE.",
    "load": "LOAD is not allowed through the gateway.",
    "checkpoint": "CHECKPOINT is not allowed through the gateway.",
    "listen": "LISTEN is not relayed. Poll a table instead.",
    "notify": "A notification cannot be previewed or taken back, so NOTIFY is not allowed.",
}


@dataclass(frozen=True)
class Command:
    kind: Kind
    text: str
    verb: str = ""
    vetted: Vetted = field(default_factory=lambda: Vetted("", [], Mentions(), False, None))
    name: str = ""
    """Of the savepoint, prepared statement or temporary table that it is about."""
    executes: str = ""
    """The prepared statement that it runs."""
    needs_temporary: Sequence[str] = ()
    """Tables that it may name only if they are the session's temporary ones."""
    chains: bool = False
    copies_in: bool = False
    shape: str = ""
    """Its words, without its values."""

    @property
    def is_relayed(self) -> bool:
        return self.kind in ("session", "rows", "temporary")

    @property
    def runs(self) -> bool:
        """Whether the statement within it is run, and not only planned."""
        analyzes = not self.vetted.mentions.names.isdisjoint(("analyze", "analyse"))
        return analyzes if self.verb == "explain" else self.verb != "prepare"

    @property
    def is_planned(self) -> bool:
        """Whether binding it locks every table that it uses."""
        return self.verb in _PLANNED and not self.executes

    @cached_property
    def outlasts_its_transaction(self) -> bool:
        is_own = re.match(r"set (local|constraints|transaction) ", self.shape)
        return (self.verb in ("set", "reset") and not is_own) or self._only_sets

    @property
    def _only_sets(self) -> bool:
        """As `SELECT set_config(…)` does, which is how a client sets something to a parameter."""
        found = self.vetted.mentions
        calls = found.calls - {"cast", "current_setting"}
        return self.verb == "select" and calls == {"set_config"} and not found.sources

    def running(self, prepared: "Command") -> "Command":
        """An EXECUTE, with all that the statement which it names does."""
        mentions = Mentions.of_all([self.vetted.mentions, prepared.vetted.mentions])
        mentions.names.discard("execute")
        vetted = replace(
            self.vetted,
            mentions=mentions,
            gives_rows=prepared.vetted.gives_rows or self.verb != "execute",
            shape=None,
        )
        return replace(
            self,
            vetted=vetted,
            text=f"{self.text} /* {prepared.text.replace('*/', '* /').replace('/*', '/ *')} */",
            shape=f"{self.verb} {prepared.shape}",
        )


def statements_in(text: str) -> Iterator[tuple[str, int]]:
    """Each statement of a simple query, with the characters before it."""
    tokens: list[Token] = []
    has_any = False
    for token in POSTGRES.tokens(text) if ";" in text.rstrip("; \n") else ():
        if token.text != ";" or (tokens and is_within_a_body(tokens)):
            tokens.append(token)
            has_any = True
        elif tokens:
            yield text[tokens[0].start : tokens[-1].end], tokens[0].start
            tokens = []
    if tokens:
        yield text[tokens[0].start : tokens[-1].end], tokens[0].start
    elif not has_any:
        yield text, 0


@remembered
def command_of(text: str) -> Command:
    """Raises `InvalidOperation` or `NotPreviewable`. The server refuses a second statement."""
    tokens = list(POSTGRES.tokens(text))
    while tokens and tokens[-1].text == ";":
        tokens.pop()
    if not tokens:
        return Command("empty", text)
    if any(token.text == ";" for token in tokens) and tokens[0].keyword != "create":
        raise InvalidOperation("A prepared statement cannot be several statements.")
    verb, words = tokens[0].keyword, words_in(tokens)
    if verb in ("begin", "start"):
        return Command("begin", text, verb)
    if ending := _ENDING.fullmatch(words):
        kind: Kind = "commit" if verb in ("commit", "end") else "rollback"
        return Command(kind, text, verb, chains=words.endswith("chain") and not ending["no"])
    if words == "discard all":
        return Command("discard", text, verb)
    if _TWO_PHASE.match(words):
        raise InvalidOperation("The gateway has no two-phase commit. Use a plain COMMIT.")
    if verb in _OF_THE_SESSION or verb in ("rollback", "discard"):
        setting = _SETTING.match(words.replace(".", " . ").replace("  ", " "))
        if setting and not words.endswith(" default"):
            require_settable(setting[1].replace(" ", ""))
        return Command(
            "session",
            text,
            verb,
            _vetted(text, tokens, Mentions(names={verb})),
            tokens[-1].value,
            shape=words,
        )
    if verb not in {*_PLANNED, *_UNPLANNED, *SCHEMA_CHANGES, *_REFUSED}:
        raise ClientError("42601", f'syntax error at or near "{tokens[0].text[:80]}"')
    return _on_rows(text, tokens)


def require_settable(name: str) -> None:
    is_ours = name.startswith("safety_ledger.") and name not in _OWN_SETTINGS
    if is_ours or name in ("role", "session", "session_authorization"):
        raise InvalidOperation(f"'{name}' cannot be set through the gateway.")


def as_a_schema_change(text: str, verb: str) -> Command:
    return Command("schema", text, verb, shape=" ".join(text.split()))


def _on_rows(text: str, tokens: list[Token]) -> Command:
    verb, made = tokens[0].keyword, temporary_table_made_by(tokens)
    named = tables_named_by(tokens)
    if (change := schema_change(tokens)) and not (made or named):
        if verb not in SCHEMA_VERBS:
            raise only_on_temporary_tables(change)
        return as_a_schema_change(text, verb)
    if verb in _REFUSED:
        raise InvalidOperation(_REFUSED[verb])
    if verb == "explain" and any(
        it.keyword in ("create", "refresh") and not it.depth for it in tokens
    ):
        raise only_on_temporary_tables("EXPLAIN of DDL")
    mentions = allowed_mentions(block_in(tokens) if verb == "do" else tokens)
    for view in mentions.names & _OF_OTHER_SESSIONS:
        raise InvalidOperation(f"{view} shows other clients' statements, so it cannot be read.")
    if "including" in mentions.names and made:  # LIKE copies defaults and checks, which then run.
        mentions.writes |= {("insert", name) for name in mentions.names}
    copies_in = verb == "copy" and _note_copy(tokens, mentions)
    vetted = _vetted(text, tokens, mentions)
    if verb in WRITES or verb == "with":
        vetted = replace(vetted, gives_rows=gives_rows(tokens))
    shape = " ".join("?" if it.kind in ("literal", "parameter") else it.value for it in tokens)
    return Command(
        "temporary" if change else "rows",
        text,
        verb,
        replace(vetted, gives_rows=False) if copies_in else vetted,
        made or _name_after("prepare", tokens[:2]),
        _name_after("execute", tokens) if verb in ("execute", "explain", "create") else "",
        named,
        copies_in=copies_in,
        shape=shape,
    )


def _vetted(text: str, tokens: Sequence[Token], mentions: Mentions) -> Vetted:
    is_short = len(text) <= LONGEST_REMEMBERED and tokens[0].keyword in _PLANNED
    shape = tuple(
        it.kind if it.kind == "literal" else (it.kind, it.value) for it in tokens if is_short
    )
    return Vetted(text, [], mentions, True, shape or None)


def _name_after(keyword: str, tokens: Sequence[Token]) -> str:
    for before, token in pairwise(tokens):
        if before.keyword == keyword and not before.depth:
            if not token.value.isascii():
                raise InvalidOperation("Give a prepared statement a name in ASCII.")
            return token.value
    return ""


def _note_copy(tokens: Sequence[Token], mentions: Mentions) -> bool:
    """Adds its table to the mentions, and returns whether it takes rows in."""
    outer = [token for token in tokens if not token.depth]
    for at, (way, other_end) in enumerate(pairwise(outer)):
        if (way.keyword, other_end.keyword) in (("from", "stdin"), ("to", "stdout")):
            names = [it.value for it in outer[1:at] if it.kind in ("word", "name")][-1:]
            mentions.calls -= set(names)
            mentions.sources |= set(names)
            mentions.writes |= {("insert", name) for name in names if way.keyword == "from"}
            return way.keyword == "from"
    raise InvalidOperation("COPY can use only STDIN and STDOUT. In psql, write \\copy.")
