"""Holds a client's statements to the scope of its grants, before they run.

Names show which tables a statement could use. Where that leaves a doubt, the locks that the server
took to plan it show which it does use.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .....application.ports.gateway import Bind
from .....domain.errors import Forbidden
from .....domain.grants import TO_CHANGE, Access
from ..catalog.model import Catalog, Relation
from ..statements.reach import Reach
from ..statements.sequences import ANY_PLACE, draws_of
from .commands import Command

LOCKED = (
    "SELECT pg_catalog.to_json(ARRAY(SELECT relation::pg_catalog.int8 FROM "
    "pg_catalog.pg_lock_status() WHERE pid = pg_catalog.pg_backend_pid() AND relation IS NOT NULL))"
)
_SAMPLES_OF_EVERY_TABLE = {"pg_stats", "pg_stats_ext", "pg_stats_ext_exprs"}


@dataclass(frozen=True)
class Scope:
    catalog: Catalog
    access: Access
    command: Command
    reach: Reach

    def check_names(self) -> bool:
        """Raises `Forbidden`. Returns whether `check_locks` must follow, once it is bound."""
        own = self.reach.own
        for view in own.names & _SAMPLES_OF_EVERY_TABLE:
            raise Forbidden(f"{view} has values of every table, so it needs a grant on them all.")
        if self.reach.names_functions and "execute" in own.names:
            raise Forbidden("It calls a function that builds its own SQL, which no scope can hold.")
        named = [it for name in own.names for it in self.catalog.named.get(name, ())]
        if self.reach.names_functions or not self.command.is_planned:
            targets = {root for _, root in self.reach.targets}
            self._require(it for it in named if it.name in own.sources or it.root in targets)
        return self.command.is_planned and any(
            it.kind == "v" or it.children or not self._allows(it) for it in named
        )

    def check_draws(self, bind: Bind, temporary: Collection[str]) -> None:
        """To draw from a sequence takes a grant to change a table that uses it."""
        command, catalog = self.command, self.catalog
        given = () if command.executes else bind.values  # Those are not what it passes on.
        values = [it and it.decode(errors="replace") for it in given]
        for places in draws_of(catalog, self.reach, command.vetted.mentions.draws, values):
            if any(self.access.covers(it, place) for it in TO_CHANGE for place in places):
                continue
            if places == [ANY_PLACE]:
                raise Forbidden(
                    f"It could draw from any sequence, which needs a grant on '{ANY_PLACE}'. "
                    "Give nextval the sequence's name as a plain string."
                )
            if not self._is_temporary(places[0], temporary):
                raise Forbidden(f"You have no grant to draw from a sequence of '{places[0]}'.")

    def check_locks(self, oids: Iterable[int], *, has_written: bool) -> None:
        """After a write, triggers and foreign keys hold locks that are not this statement's."""
        locked = filter(None, map(self.catalog.relations.get, oids))
        names = self.reach.own.names
        heirs = {
            it.oid
            for name in names
            for parent in self.catalog.named.get(name, ())
            for it in self.catalog.family(parent)
        }
        self._require(it for it in locked if it.own and (it.oid in heirs or not has_written))

    def _is_temporary(self, name: str, tables: Collection[str]) -> bool:
        """One of those tables, or the sequence that is named after it."""
        own = name.rpartition(".")[2]
        is_real = own in self.catalog.named or any(it.name == own for it in self.catalog.sequences)
        return not is_real and any(f"{name}_".startswith(f"{it}_") for it in tables)

    def _require(self, relations: Iterable[Relation]) -> None:
        for relation in relations:
            if not self._allows(relation):
                name = self.catalog.collection_of(relation.oid)
                need = "read" if self.command.vetted.gives_rows else "use"
                raise Forbidden(f"You have no grant to {need} '{name}'.")

    def _allows(self, relation: Relation) -> bool:
        name = self.catalog.collection_of(relation.oid)
        if self.command.vetted.gives_rows:
            return self.access.covers("read", name)
        return self.access.lacks_to_read([name]) is None
