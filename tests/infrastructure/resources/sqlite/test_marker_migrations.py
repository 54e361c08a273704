"""The marker table is migrated in the transaction of the first action or undo that uses it."""

from contextlib import closing

import apsw

from safety_ledger.infrastructure.migrations import Migrations
from safety_ledger.infrastructure.resources.sqlite import markers
from safety_ledger.infrastructure.resources.sqlite import resource as resource_module
from support.faults import killed_at

VERSION = f"SELECT receipt FROM {markers.TABLE} WHERE sequence = 0"


def test_it_is_migrated_once_and_not_by_an_attempt_that_is_killed(world, shop, monkeypatch):
    before = shop.dump()
    world.do("UPDATE customers SET n = 1 WHERE id = 1")
    later = Migrations([*markers.MIGRATIONS.steps, f"ALTER TABLE {markers.TABLE} ADD note TEXT"])
    monkeypatch.setattr(markers, "MIGRATIONS", later)
    resource = world.ledger.registry.resource("db")

    assert killed_at(1, [(resource_module, "commit")], lambda: resource.outcome("an attempt"))
    assert shop.one(VERSION) == str(later.latest - 1)

    world.do("UPDATE customers SET n = 2 WHERE id = 1")
    assert (world.roll_back().status, shop.dump()) == ("rolled_back", before)
    assert shop.one(VERSION) == str(later.latest)
    assert shop.one(f"SELECT count(note) FROM {markers.TABLE}") == 0


def test_a_table_that_another_process_has_just_made_is_not_made_again(shop):
    with (
        closing(apsw.Connection(str(shop.path))) as first,
        closing(apsw.Connection(str(shop.path))) as second,
    ):
        second.execute("SELECT * FROM customers").fetchall()  # It has read the schema.
        markers.migrate(first)
        markers.migrate(second)
    assert shop.one(VERSION) == str(markers.MIGRATIONS.latest)
