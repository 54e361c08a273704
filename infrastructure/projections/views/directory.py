"""Which principals, tokens, resources and freezes exist."""

from collections.abc import Sequence

from ....domain.aggregate import Aggregate, Event
from ....domain.freeze import Freeze
from ....domain.principal import Principal
from ....domain.registration import Registration
from ...database.base import micros
from ...database.writes import Writes


def project(writes: Writes, aggregate: Aggregate, logged: Sequence[tuple[int, Event]]) -> None:
    id = aggregate.id
    match aggregate:
        case Principal(tokens=tokens):
            writes.execute("INSERT INTO principals VALUES (?) ON CONFLICT DO NOTHING", (id,))
            writes.execute("DELETE FROM tokens WHERE principal = ?", (id,))
            for hash in tokens:
                writes.execute("INSERT INTO tokens VALUES (?, ?)", (hash, id))
        case Registration(current=None):
            writes.execute("DELETE FROM resources WHERE name = ?", (id,))
        case Registration():
            writes.execute("INSERT INTO resources VALUES (?) ON CONFLICT DO NOTHING", (id,))
        case Freeze(lifted=True):
            writes.execute("DELETE FROM freezes WHERE id = ?", (id,))
        case Freeze(declared=it):
            ends_at = micros(it.ends_at) if it.ends_at else None
            writes.execute("INSERT INTO freezes VALUES (?, ?, ?)", (id, logged[0][0], ends_at))
