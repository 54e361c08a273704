"""Sorts a transaction's commands: its BEGIN and COMMIT, savepoints, settings and temporary tables.

The ledger owns the real BEGIN and COMMIT, so a script's own are only checked for their place.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from .....application.settings import Limits
from .....domain.errors import InvalidOperation
from ..dialect import POSTGRES, SQLITE, Dialect, Token
from ..operations import Statement, Transaction
from .script import Script, Step, only_on_temporary_tables
from .splitting import Written, statements_of, words_in
from .temporary_tables import as_create_table, is_on_temporary_tables, temporary_table_made_by

SCHEMA_VERBS = ("create", "drop", "alter", "truncate", "analyze", "analyse", "comment")
_LEVELS = "serializable|repeatable read|read committed|read uncommitted"
_MODES = rf"(?: (?:isolation level (?P<level>{_LEVELS})|read write|(?:not )?deferrable|,))*"
_BEGIN = re.compile(
    rf"(?:begin(?: deferred| immediate| exclusive)?(?: work| transaction)?"
    rf"|start transaction){_MODES}"
)
_SET_MODES = re.compile(rf"set transaction{_MODES}")
_COMMIT = re.compile(r"(?:commit|end)(?: work| transaction)?(?: and no chain)?")
_SAVEPOINT = re.compile(
    r"(savepoint|release|rollback)(?:(?<=rollback)(?: work| transaction)? to|(?<!rollback))"
    r"(?: savepoint)? \S+"
)
_TIME_LIMIT = re.compile(r"set (?:local |session )?\w+_timeout .*|pragma busy_timeout .*")
_ALREADY_SO = re.compile(r"pragma foreign_keys (?:= |\( )(?:on|true|yes|1)(?: \))?")
_SETTING = {
    "postgres": re.compile(r"set constraints .*|set (?:local |session )?\w+ \. .*"),
    "sqlite": re.compile(r"pragma defer_foreign_keys (?:= |\( )(?:on|true|yes|1)(?: \))?"),
}
_NEW_VERSION = re.compile(r"pragma (?:main \. )?user_version (?:= |\( )(?:- )?\d+(?: \))?")
_MIGRATION_SWITCH = re.compile(
    r"pragma (foreign_keys|legacy_alter_table) (?:= |\( )'?"
    r"(?:(?P<on>on|true|yes|1)|off|false|no|0)'?(?: \))?"
)
_DONE_AT_THE_END = re.compile(r"pragma (?:foreign_key_check|defer_foreign_keys)\b.*")
_OWN_LIMITS = "The script's own time limits are skipped. Those in the ledger's settings apply."
_ONE_TRANSACTION = "An action is one transaction. Remove it, or propose each part by itself."


def script_of(
    transaction: Transaction, dialect: Dialect, limits: Limits, *, may_change_schema: bool = False
) -> Script:
    written = [as_create_table(it, dialect) for it in statements_of(transaction, dialect, limits)]
    temporary = {name for it in written if (name := temporary_table_made_by(it.tokens))}
    is_migration = dialect is SQLITE and any(_changes_schema(it, temporary) for it in written)
    reader = _Reader(dialect, temporary, transaction.script is None, is_migration)
    # SQLite's own recipe for a rebuild sets its pragmas back after the COMMIT.
    within = [it for it in written if not (is_migration and it.tokens[0].keyword == "pragma")]
    for it in written:
        with Step(it.statement, label=it.label).named_in_errors():
            reader.read(it, is_last=it in within[-1:])
            if reader.steps and reader.steps[-1].kind == "schema" and not may_change_schema:
                raise only_on_temporary_tables(it.tokens[0].value)
    if reader.is_open:
        raise InvalidOperation(
            "The transaction has a BEGIN and no COMMIT, so it may have been cut short. End it "
            "with COMMIT, or leave both out."
        )
    if not reader.has_worked:
        raise InvalidOperation("The transaction has no statement that works on rows.")
    return Script(reader.steps, True, reader.isolation, temporary, reader.notes)


def _changes_schema(it: Written, temporary: set[str]) -> bool:
    if it.tokens[0].keyword == "pragma":
        return bool(_NEW_VERSION.fullmatch(words_in(it.tokens)))
    return it.tokens[0].keyword in SCHEMA_VERBS and not is_on_temporary_tables(it.tokens, temporary)


class _Reader:
    def __init__(
        self, dialect: Dialect, temporary: set[str], lists_every_statement: bool, migrates: bool
    ) -> None:
        """`migrates` is for a SQLite script with DDL, which may have more pragmas."""
        self._dialect, self._temporary, self._migrates = dialect, temporary, migrates
        self._keeps_places = lists_every_statement
        """In a list, BEGIN and COMMIT keep their places, by which `$returned` counts."""
        self._savepoints: list[tuple[str, int]] = []
        self.steps: list[Step] = []
        self.notes: list[str] = []
        self.isolation, self.is_open, self.has_worked = "READ COMMITTED", False, False

    def read(self, it: Written, *, is_last: bool) -> None:
        verb, step = it.tokens[0].keyword, Step(it.statement, label=it.label)
        if verb in ("begin", "start", "commit", "end"):
            self._frame(words_in(it.tokens), is_last)
            self.steps += [replace(step, kind="skipped")] if self._keeps_places else []
        elif verb in ("savepoint", "release", "rollback", "abort"):
            self.steps.append(self._savepoint(it.tokens, step))
        elif _changes_schema(it, self._temporary):
            self.has_worked = True
            self.steps.append(replace(step, kind="schema"))
        elif verb in ("set", "pragma"):
            self.steps.append(self._setting(it.tokens, step))
        else:
            self.has_worked = True
            self.steps.append(replace(step, kind="temporary") if verb in SCHEMA_VERBS else step)

    def _frame(self, words: str, is_last: bool) -> None:
        if _COMMIT.fullmatch(words):
            if not is_last:
                raise InvalidOperation(f"A COMMIT in the middle is not allowed. {_ONE_TRANSACTION}")
            self.is_open = False
        elif (begin := _BEGIN.fullmatch(words)) is None:
            raise InvalidOperation(
                "Write a plain BEGIN or COMMIT, at most with an isolation level, and end it with "
                "a semicolon."
            )
        elif self.is_open or self.has_worked:
            raise InvalidOperation(f"A BEGIN in the middle is not allowed. {_ONE_TRANSACTION}")
        else:
            self.is_open, self.isolation = True, (begin["level"] or self.isolation).upper()

    def _savepoint(self, tokens: Sequence[Token], step: Step) -> Step:
        """It gets a name of ours, so that it can never stand for one of the ledger's savepoints."""
        command = _SAVEPOINT.fullmatch(words_in(tokens))
        if command is None and tokens[0].keyword in ("rollback", "abort"):
            raise InvalidOperation(
                "ROLLBACK would throw the work away. End with COMMIT: the ledger does a dry run "
                "of every proposal by itself."
            )
        if command is None:
            raise InvalidOperation("This needs the name of one savepoint.")
        name, verb = tokens[-1].value, command[1].upper()
        if verb == "SAVEPOINT":
            self._savepoints.append((name, len(self.steps)))
        places = [at for at, (known, _) in enumerate(self._savepoints) if known == name]
        if not places:
            raise InvalidOperation(f"There is no savepoint '{name[:80]}'.")
        since = self._savepoints[places[-1]][1]
        del self._savepoints[places[-1] + (verb != "RELEASE") :]
        if verb == "ROLLBACK":
            verb = "ROLLBACK TO"
            self.steps[since:] = [
                it if it.is_taken_back else replace(it, is_taken_back=True)
                for it in self.steps[since:]
            ]
        return replace(step, statement=Statement(f"{verb} agents_{since}"), kind="savepoint")

    def _setting(self, tokens: Sequence[Token], step: Step) -> Step:
        words = words_in(tokens)
        if _SETTING[self._dialect.name].fullmatch(words) and "safety_ledger" not in words:
            return replace(step, kind="setting")
        if self._migrates and (switch := _MIGRATION_SWITCH.fullmatch(words)):
            plain = Statement(f"PRAGMA {switch[1]} = {'ON' if switch['on'] else 'OFF'}")
            return replace(step, statement=plain, kind="setting")
        if self._migrates and _DONE_AT_THE_END.fullmatch(words):
            return replace(step, kind="skipped")
        if _TIME_LIMIT.fullmatch(words):
            self.notes = [_OWN_LIMITS]
        elif (modes := _SET_MODES.fullmatch(words)) and not self.has_worked:
            self.isolation = (modes["level"] or self.isolation).upper()
        elif not _ALREADY_SO.fullmatch(words):
            allowed = (
                "SET CONSTRAINTS, and set the application's own variables, such as app.user_id"
                if self._dialect is POSTGRES
                else "use PRAGMA defer_foreign_keys = ON. Only one that changes the schema can "
                "switch foreign keys off"
            )
            raise InvalidOperation(f"That setting cannot be changed. A transaction can {allowed}.")
        return replace(step, kind="skipped")
