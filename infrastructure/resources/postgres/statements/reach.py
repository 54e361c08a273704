"""Follows a statement through views, functions, triggers and cascades, before it runs.

A rollback does not take back `setval` or a call through `dblink`, so those must be found
beforehand. This goes by names, and errs towards finding too much.
"""

import re
from collections.abc import Collection, Iterable

from ...sql.dialect import POSTGRES
from ..catalog.model import Catalog, Function, Relation
from .mentions import VERBS, Argument, Mentions, mentions_in, mentions_of

_LEAVES_THE_TRANSACTION = re.compile(
    r"setval|dblink(_\w+)?|lo_(import|export)|pg_file_\w+|pg_(terminate|cancel)_backend"
    r"|pg_logical_\w+|pg_\w+_replication_slot|pg_replication_\w+|pg_stat_(statements_)?reset\w*"
    r"|pg_(reload_conf|switch_wal|promote|rotate_logfile|create_restore_point)"
    r"|pg_background_\w+|http_(get|post|put|patch|delete|head|request)"
)
_OUTSIDE_EXTENSIONS = {
    "aws_lambda", "aws_ml", "aws_s3", "azure_ai", "dblink", "google_ml_integration", "http",
    "pg_background", "pg_cron", "pg_net",
}  # fmt: skip
_NOT_FOR_AGENTS = re.compile(
    # These take SQL or a table in a string, which hides it, or reach other sessions.
    r"(query|cursor|table|schema|database)_to_xml\w*|ts_(stat|rewrite)|crosstab\d?|connectby|xpath_table"
    r"|pg_stat_get_(backend_)?activity|pg_notify"
)
_CLOCKS = {
    "age", "clock_timestamp", "current_date", "current_time", "current_timestamp", "localtime",
    "localtimestamp", "moddatetime", "now", "statement_timestamp", "timeofday",
    "transaction_timestamp",
}  # fmt: skip
_THE_AGENT = ("The statement", "SQL in a string")
_VARYING = {"tablesample", "identity", "txid_current", "pg_current_xact_id", "pg_backend_pid"}


class Reach:
    def __init__(
        self, catalog: Catalog, statement: Mentions, accepted: Collection[str] = ()
    ) -> None:
        """The database's own code may call the `accepted` functions, though they reach outside."""
        self._catalog, self._accepted = catalog, accepted
        self.accepted_calls = set[str]()
        self._seen: set[object] = set()
        self._assigned = set[str]()
        self._sources = set[str]()
        self._draws: list[Argument] = []
        self._pending: list[tuple[str, Relation]] = []
        self._updated: list[Relation] = []
        self._defaults = "default" in statement.names
        self.names, self.calls = set[str](), set[str]()
        self.written: set[tuple[str, int]] = set()
        """Each verb, with the table that the statement or something it sets off applies it to."""
        self.escape: str | None = None
        """A sentence about the first way out of the transaction."""
        self.runs_code = False
        self.may_use_a_foreign_table = False
        """One has the name of a table that it uses, or is among that table's children."""
        self.planned: frozenset[str] | None = None
        """The collections that planning it has locked, if those are the same for any values."""

        for name in sorted(filter(_NOT_FOR_AGENTS.fullmatch, statement.calls | statement.fields)):
            self._escapes(f"{name}() is not allowed in an agent's statement.")
        self._follow(statement, "The statement")
        if "execute" in self.names - statement.names:  # A function may run what it is given.
            for text in statement.strings:
                self._follow(mentions_of(list(POSTGRES.tokens(text))), "SQL in a string")
        self.own = Mentions(set(self.names), sources=set(self._sources), draws=self._draws[:])
        """What the statement, its views and its functions name, without the triggers.

        The statement's own draws are left out, since a reach serves for any of its values."""
        self.names_functions = not self._catalog.functions.keys().isdisjoint(self.names)
        self.calls_functions, self.targets = self.runs_code, set(self.written)
        """The second is the part of `written` that no trigger is behind."""
        while self._pending or self._updated:
            self._write(*self._pending.pop()) if self._pending else self._cascade_updates()

    @property
    def reads_clock(self) -> bool:
        return bool(_CLOCKS & self.calls or (_CLOCKS - {"age", "now"}) & self.names)

    @property
    def may_vary(self) -> bool:
        """Whether two runs on the same data could differ."""
        volatile = self.calls & self._catalog.volatile_builtins or _VARYING & self.names
        return bool(self.runs_code or self.reads_clock or volatile)

    @property
    def draws_at_random(self) -> bool:
        """Apart from the keys that a default or a trigger makes up."""
        own = self.calls & self.own.names
        return "tablesample" in self.names or any(
            "random" in name and (name in own or "uuid" not in name) for name in self.calls
        )

    @property
    def outlasts_a_rollback(self) -> bool:
        """Whether it may draw from a sequence, or make a call that the settings accept."""
        draws = "nextval" in self.calls or (self.written and "identity" in self.names)
        return bool(draws or self.accepted_calls)

    def notifies(self, statement: Mentions) -> bool:
        return "pg_notify" in self.calls or "notify" in self.names - statement.names

    def _is_new(self, what: object) -> bool:
        new = what not in self._seen
        self._seen.add(what)
        return new

    def _escapes(self, how: str) -> None:
        self.escape = self.escape or how

    def _follow(self, found: Mentions, who: str) -> None:
        self.names |= found.names
        self.calls |= found.calls | (found.fields & self._catalog.volatile_builtins)
        self._assigned |= found.assigned
        self._sources |= found.sources
        self._draws += found.draws if who != "The statement" else []
        for name in sorted(found.calls | found.fields):
            functions = self._catalog.functions.get(name, [])
            functions = [it for it in functions if name in found.calls or it.takes_one]
            if _leaves(name, functions):
                self._calls_outside(name, who)
            for function in functions:
                if self._is_new(id(function)):
                    self.runs_code |= function.volatile or function.trusted
                    self._follow(mentions_in(function.source), f"The function {name}()")
        if who != "The statement" and {"copy", "program"} <= found.names:
            self._escapes(f"{who} runs a program, whose work no rollback takes back.")
        for relation in self._relations(found.sources):
            self._read(relation, who)
        for verb, name in sorted(found.writes):
            for relation in self._relations([name]):
                self._read(relation, who)
                self.written.add((verb, relation.root))
                self._pending.append((verb, relation))

    def _calls_outside(self, name: str, who: str) -> None:
        how = f"{who} calls {name}(), whose work no rollback takes back."
        if who in _THE_AGENT:
            self._escapes(how)
        elif name in self._accepted:
            self.accepted_calls.add(name)
        else:
            self._escapes(
                f"{how} An admin can accept that, by naming the function in accepted_functions "
                "in the resource's settings."
            )

    def _relations(self, names: Iterable[str]) -> list[Relation]:
        return [it for name in sorted(names) for it in self._catalog.named.get(name, ())]

    def _read(self, relation: Relation, who: str) -> None:
        if all(it.kind == "f" for it in self._catalog.named[relation.name]):
            self._escapes(f"{who} uses the foreign table '{relation.collection}'.")
        self.may_use_a_foreign_table |= any(it.kind == "f" for it in self._catalog.family(relation))
        if relation.kind == "v" and self._is_new(relation.oid):
            for hook in relation.hooks:
                if "select" in hook.verbs:
                    self._follow(mentions_in(hook.definition), f"The view '{relation.collection}'")

    def _write(self, verb: str, target: Relation) -> None:
        if verb == "update":
            self._updated += [target] if self._is_new((target.oid, len(self._assigned))) else []
        if not self._is_new((verb, target.oid)):
            return
        # An update that moves a row to another partition is a delete and an insert there.
        verbs = set(VERBS) if verb == "update" and target.kind == "p" else {verb}
        for relation in self._catalog.family(target):
            who = f"'{relation.collection}'"
            for hook in relation.hooks:
                if hook.fires and hook.verbs & verbs:
                    self.runs_code = True
                    self._follow(mentions_in(hook.definition), f"{hook.name} on {who}")
                elif "select" in hook.verbs:
                    for base in self._relations(mentions_in(hook.definition).sources):
                        self.written.add((verb, base.root))
                        self._write(verb, base)
            for column in relation.columns:
                if column.default and (verb == "insert" or self._defaults):
                    self._follow(mentions_in(column.default), f"A default of {who}")
            for key in self._catalog.constraints:
                if key.check and key.relation == relation.oid and verb != "delete":
                    self._follow(mentions_in(key.check), f"A check on {who}")
                elif key.parent == relation.oid and verb == "delete" and key.on_delete in "cnd":
                    self._assigned |= set() if key.on_delete == "c" else set(key.columns)
                    child = self._catalog.relations[key.relation]
                    self._write("delete" if key.on_delete == "c" else "update", child)

    def _cascade_updates(self) -> None:
        family = {relation.oid for relation in self._catalog.family(self._updated.pop())}
        for key in self._catalog.constraints:
            acts = key.parent in family and key.on_update in "cnd"
            if acts and self._assigned.intersection(key.parent_columns):
                self._assigned.update(key.columns)
                self._write("update", self._catalog.relations[key.relation])


def _leaves(name: str, functions: Iterable[Function]) -> bool:
    functions = list(functions)
    if any(
        function.extension in _OUTSIDE_EXTENSIONS
        or not (function.trusted or function.language in ("c", "internal"))
        for function in functions
    ):
        return True
    # With no function of that name, t.dblink_url is only a column.
    exists = bool(functions) or not name.startswith(("dblink", "http_"))
    return exists and _LEAVES_THE_TRANSACTION.fullmatch(name) is not None
