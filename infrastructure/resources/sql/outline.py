"""The outer parts of a statement: its verb, its table and its filter."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise, takewhile

from .dialect import POSTGRES, SQLITE, Dialect, Token, ascii_lower, without_percent_signs
from .statement_cache import remembered

_WITH_A_FILTER = ("update", "delete")
_VERBS = (*_WITH_A_FILTER, "insert", "replace", "merge", "select")
_BEFORE_THE_TABLE = ("from", "into", "table", "if", "exists", "only")
_AFTER_THE_FILTER = ("returning", "order", "limit")
_DEFAULT_SCHEMAS = ("main", "public")


@dataclass(frozen=True)
class Outline:
    sql: str
    dialect: Dialect
    verb: str = ""
    path: tuple[str, ...] = ()
    """The table's name, after its schema's if that is given."""
    tokens: Sequence[Token] = ()
    verb_at: int = 0
    table_end: int = 0
    where_at: int | None = None
    tail_at: int = 0
    """Where the filter ends, or would."""
    one_table: bool = False
    """It names no second table to join or to change. A subquery doesn't count."""

    @property
    def condition(self) -> Sequence[Token]:
        return () if self.where_at is None else self.tokens[self.where_at + 1 : self.tail_at]

    @property
    def is_limited(self) -> bool:
        return any(it.keyword == "limit" and not it.depth for it in self.tokens[self.tail_at :])

    @property
    def has_writing_cte(self) -> bool:
        return _writes(self.tokens[: self.verb_at])

    @property
    def reads_elsewhere(self) -> bool:
        """Whether its filter might read a table other than its own."""
        words = [token.keyword for token in self.tokens]
        return not self.one_table or any(
            word in ("select", "table") or (word == "in" and following != "(")
            for word, following in pairwise(words)
        )

    @property
    def table_as_written(self) -> str:
        first = self.table_end - 2 * len(self.path) + 1
        first -= self.tokens[first - 1].keyword == "only"
        return self.sql[self.tokens[first].start : self.tokens[self.table_end - 1].end]

    def table_among(self, names: Collection[str]) -> str | None:
        if not self.path:
            return None
        spelt = {ascii_lower(name) if self.dialect is SQLITE else name: name for name in names}
        *schema, name = self.path[-2:]
        if found := spelt.get(".".join(self.path[-2:])):
            return found
        if schema:
            return spelt.get(name) if schema[0] in _DEFAULT_SCHEMAS else None
        on_the_path = [full for other, full in spelt.items() if other.endswith(f".{name}")]
        return on_the_path[0] if len(on_the_path) == 1 else None

    def narrowed(self, condition: str) -> str:
        """The statement, for only those of its rows that also meet this condition."""
        sql, end = self.sql, self.tokens[self.tail_at - 1].end
        if self.dialect is POSTGRES and "%" in condition:
            condition = without_percent_signs(condition)
        if self.where_at is None:
            return f"{sql[:end]} WHERE {condition}{sql[end:]}"
        start = self.tokens[self.where_at + 1].start
        return f"{sql[:start]}({sql[start:end]}) AND {condition}{sql[end:]}"

    def selecting(self, columns: Sequence[str], most: int) -> str:
        """A read of the rows that a DELETE names. The parameters keep their order."""
        tokens, sql = self.tokens, self.sql
        ahead = tokens[self.table_end : self.where_at or self.tail_at]
        using = next((it for it in ahead if it.keyword == "using" and not it.depth), None)
        alias = [it for it in ahead if it.kind != "symbol" and it.keyword != "as"][:1]
        is_aliased = alias and alias[0].keyword not in ("using", "indexed", "not")
        owner = (alias[0] if is_aliased else tokens[self.table_end - 1]).text
        start, end = tokens[self.verb_at].end, tokens[self.tail_at - 1].end
        body = f"{sql[start : using.start]},{sql[using.end : end]}" if using else sql[start:end]
        ordering = [it for it in tokens[self.tail_at :] if it.keyword in ("order", "limit")]
        if self.is_limited:
            body += f" {sql[ordering[0].start : tokens[-1].end]}"
        listed = ", ".join(f"{owner}.{column}" for column in columns)
        select = f"{sql[tokens[0].start : tokens[self.verb_at].start]}SELECT {listed} {body}"
        return f"SELECT * FROM ({select}) AS named LIMIT {most}"

    def selecting_unmatched(self) -> str | None:
        """A read that finds a row which the filter leaves out. None if it would need parameters."""
        tokens, sql, condition = self.tokens, self.sql, self.condition
        if not self.one_table or self.is_limited or self.verb_at or not condition:
            return None
        if any(it.kind == "parameter" for it in condition):
            return None
        alias = takewhile(lambda it: it.keyword not in ("set", "where"), tokens[self.table_end :])
        source = " ".join([self.table_as_written, *(token.text for token in alias)])
        test = sql[condition[0].start : condition[-1].end]
        return f"SELECT 1 FROM {source} WHERE ({test}) IS NOT TRUE LIMIT 1"


@remembered
def outline_of(sql: str, dialect: Dialect) -> Outline:
    stream = dialect.first_statement(sql)
    tokens = list(islice(stream, 16))
    if not tokens:
        return Outline(sql, dialect)
    if tokens[0].keyword not in ("insert", "replace"):  # Their values can run to megabytes.
        tokens = list(chain(tokens, stream))
    outer = [at for at, token in enumerate(tokens) if not token.depth and _is_keyword(tokens, at)]
    verb_at = 0
    if tokens[0].keyword == "with":
        verb_at = next((at for at in outer if tokens[at].keyword in _VERBS), 0)
    verb = tokens[verb_at].keyword
    path, table_end = _table(tokens, verb_at)
    later = [(at, tokens[at].keyword) for at in outer if at >= table_end]
    tail_at = next((at for at, word in later if word in _AFTER_THE_FILTER), len(tokens))
    where_at = next((at for at, word in later if word == "where" and at < tail_at), None)
    joins = any(
        (word == "," and verb not in _WITH_A_FILTER)
        or word == "using"
        or (word == "from" and tokens[at - 1].keyword != "distinct")
        for at, word in later
        if at < (where_at or tail_at)
    )
    one_table = not joins and not _writes(tokens[:verb_at])
    return Outline(
        sql, dialect, verb.upper(), path, tokens, verb_at, table_end, where_at, tail_at, one_table
    )


def _is_keyword(tokens: Sequence[Token], at: int) -> bool:
    """PostgreSQL allows any word as a column's name after a dot."""
    return bool(tokens[at].keyword) and (at == 0 or tokens[at - 1].keyword != ".")


def _table(tokens: Sequence[Token], verb_at: int) -> tuple[tuple[str, ...], int]:
    verb, at = tokens[verb_at].keyword, verb_at + 1
    words = [token.keyword for token in tokens[at : at + 8]]
    if verb == "select" or (verb == "drop" and words[:1] != ["table"]):
        return (), at
    skipped = 2 if words[:1] == ["or"] else 0
    while skipped < len(words) - 1 and words[skipped] in _BEFORE_THE_TABLE:
        skipped += 1
    at += skipped
    path = []
    # SQLite also takes a name in single quotes.
    while at < len(tokens) and (tokens[at].kind in ("word", "name") or tokens[at].text[0] == "'"):
        path.append(_name_of(tokens[at]))
        if at + 1 == len(tokens) or tokens[at + 1].keyword != ".":
            return tuple(path), at + 1
        at += 2
    return (), verb_at + 1


def _name_of(token: Token) -> str:
    return ascii_lower("".join(token.strings()[:1])) if token.kind == "literal" else token.value


def _writes(common_tables: Sequence[Token]) -> bool:
    return any(
        before.keyword in ("(", ")") and token.keyword in ("insert", "update", "delete", "merge")
        for before, token in pairwise(common_tables)
    )
