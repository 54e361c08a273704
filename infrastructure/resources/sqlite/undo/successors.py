"""Which table stands for another that undo has had to make again.

A table is known by its place in the schema, and by the marker table's. See `identity.py`.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import apsw

from ..catalog import Catalog
from ..markers import SUCCESSORS

Identity = Mapping[str, Any]


def latest(db: apsw.Connection, catalog: Catalog, identity: Identity) -> Identity:
    if SUCCESSORS not in catalog.places:
        return identity
    later = f"SELECT rowid, later FROM {SUCCESSORS} WHERE earlier = ? AND rowid > ? LIMIT 1"
    at = 0
    while found := db.execute(later, (_text(identity), at)).get:
        at, (place, markers) = found[0], json.loads(found[1])
        identity = {**identity, "place": place, "markers": markers, "version": None}
    return identity


def note(db: apsw.Connection, catalog: Catalog, earlier: Iterable[Identity], new: Identity) -> None:
    rows = [(_text(latest(db, catalog, it)), _text(new)) for it in earlier]
    db.executemany(f"INSERT INTO {SUCCESSORS} VALUES (?, ?)", rows)


def make_last(db: apsw.Connection, catalog: Catalog) -> None:
    """After any change to the schema. The last table's place could go to one that replaces it."""
    if list(catalog.places)[-1:] == [SUCCESSORS]:
        return
    rows = (
        db.execute(f"SELECT * FROM {SUCCESSORS}").fetchall() if SUCCESSORS in catalog.places else []
    )
    db.execute(
        f"DROP TABLE IF EXISTS {SUCCESSORS}; "
        f"CREATE TABLE {SUCCESSORS} (earlier TEXT NOT NULL, later TEXT NOT NULL)"
    )
    db.executemany(f"INSERT INTO {SUCCESSORS} VALUES (?, ?)", rows)


def _text(identity: Identity) -> str:
    return json.dumps([identity["place"], identity["markers"]])
