"""A script's DDL, read ahead to tell which statements are parts of a table's rebuild."""

from ...sql.dialect import ascii_lower
from ...sql.migration.migrator import ddl_text
from ...sql.transactions.script import Script
from .ddl import Ddl
from .recording import Recording


class Outline:
    """`at` is a statement's place in the script, and `recording` the one that is open there."""

    def __init__(self, script: Script) -> None:
        self.ddl: dict[int, Ddl] = {}
        for at, step in enumerate(script.steps):
            if step.kind == "schema":
                with step.named_in_errors():
                    self.ddl[at] = Ddl.of(ddl_text(step))

    def stands_alone(self, at: int, table: str, recording: Recording | None) -> bool:
        """Whether it is a rename or a new column, and no part of a rebuild."""
        ddl = self.ddl[at]
        if recording and recording.has_made(table):
            return False
        if ddl.new_name:
            later = self._after(at)
            is_replaced = any(it.makes(ascii_lower(table)) for it in later)
            return not (is_replaced and any(it.drops(ddl.new_name) for it in later))
        return ddl.renames_a_column or ddl.adds_a_column

    def is_being_rebuilt(self, at: int, table: str, recording: Recording | None) -> bool:
        """Rows that are copied into it are no change of their own."""
        if recording is None or not recording.has_made(table):
            return False
        name = ascii_lower(table)
        later = (it for it in self._after(at) if it.name == name)
        return name in recording.first.spelt or any(it.new_name or it.drops(name) for it in later)

    def _after(self, at: int) -> list[Ddl]:
        return [it for place, it in self.ddl.items() if place > at]
