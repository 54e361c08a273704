from contextlib import closing

import apsw

from safety_ledger.infrastructure.resources.sqlite.catalog import read_catalog
from safety_ledger.infrastructure.resources.sqlite.undo.triggers import triggers_on


def test_a_trigger_is_read_with_only_a_to_z_folded():
    with closing(apsw.Connection(":memory:")) as db:
        db.execute(
            "CREATE TABLE Ärzte (id INTEGER PRIMARY KEY, n); CREATE TABLE ärzte (id, n);"
            "CREATE TRIGGER t AFTER INSERT ON ärzte BEGIN UPDATE ÄRZTE SET n = n + 1; END"
        )
        catalog = read_catalog(db, None)
        assert triggers_on(db, catalog, "ärzte").writes == {"Ärzte"}
        assert not triggers_on(db, catalog, "Ärzte").writes
