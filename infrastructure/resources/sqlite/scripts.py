"""Vets each statement of an action, before any of them changes a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import apsw

from ....application.ports.resource import ResourceConfig
from ....domain.errors import InvalidOperation
from ..sql.dialect import ascii_lower
from ..sql.operations import Statement
from ..sql.transactions.returning import references, with_nulls
from ..sql.transactions.script import (
    Script,
    Step,
    only_on_temporary_tables,
    require_no_table_hidden,
)
from .catalog import Catalog
from .connection import time_limit
from .savepoints import thrown_away
from .search_indexes import require_capturable
from .statements import Reach, Vetted, database_errors, vet, vet_write


@dataclass(frozen=True)
class VettedScript:
    script: Script
    steps: Sequence[tuple[Step, Vetted]]

    @cached_property
    def reach(self) -> Reach:
        """Of all the statements together."""
        parts = [vetted.reach for _, vetted in self.steps]
        return Reach(
            list(dict.fromkeys(write for it in parts for write in it.writes)),
            set().union(*(it.assigned for it in parts)),
            set().union(*(it.reads for it in parts)),
        )

    @property
    def passes_keys_on(self) -> bool:
        """Whether one statement may write a key that another drew."""
        return self.script.is_transaction and any(
            "last_insert_rowid" in vetted.text.lower() or any(references(step.statement.parameters))
            for step, vetted in self.steps
        )

    def tables_read(self, catalog: Catalog) -> list[str]:
        distinct = {vetted.text: vetted for _, vetted in self.steps}.values()
        return sorted({name for vetted in distinct for name in vetted.tables_read(catalog)})


def vet_script(
    db: apsw.Connection, script: Script, catalog: Catalog, config: ResourceConfig
) -> VettedScript:
    if script.is_transaction:
        with thrown_away(db), time_limit(db, config):
            vetted = VettedScript(script, [(it, _tried(db, it, catalog)) for it in script.steps])
    else:
        vetted = VettedScript(
            script, [(it, vet_write(db, it.statement, catalog)) for it in script.steps]
        )
    if not vetted.reach.writes:
        raise InvalidOperation("This changes nothing. Send a read to the query route.")
    require_capturable(db, catalog, vetted.reach)
    return vetted


def vet_step(db: apsw.Connection, step: Step, catalog: Catalog) -> Vetted:
    """For any step of a transaction but DDL."""
    statement = Statement(step.statement.text, with_nulls(step.statement.parameters))
    if step.kind == "rows":
        return vet_write(db, statement, catalog)
    if step.kind != "temporary":
        return Vetted(statement.text, (), Reach())
    vetted = vet(db, "", statement.text, False, statement, catalog)
    # The compiler's word counts, since it knows more ways to spell a name than we do.
    if vetted.reach.changes_schema:
        raise only_on_temporary_tables(statement.text.split()[0])
    require_no_table_hidden(map(ascii_lower, vetted.reach.temporary), catalog.spelt)
    return vetted


def _tried(db: apsw.Connection, step: Step, catalog: Catalog) -> Vetted:
    """Temporary tables are really made, since later statements do not compile without them."""
    with step.named_in_errors(), database_errors():
        vetted = vet_step(db, step, catalog)
        if step.kind in ("temporary", "savepoint"):
            db.execute(vetted.text, vetted.bindings).fetchall()
        return vetted
