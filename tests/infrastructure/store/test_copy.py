"""`store copy`, from SQLite to PostgreSQL."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from safety_ledger.application.audit.ports import unwatched
from safety_ledger.domain.errors import InvalidState, StoreUnavailable
from safety_ledger.infrastructure.database.postgres.address import SCHEMA
from safety_ledger.infrastructure.store.copy import copy_store
from support.postgres_server import PASSWORD
from support.processes import cli
from support.tampering import REFUSED, RawStore
from support.world import World


@pytest.fixture
def store_url():
    """The source is SQLite."""


@pytest.fixture
def target(postgres):
    return postgres.new_database()


def copy(world, target, on_progress=unwatched, retire=True):
    return copy_store(world.ledger.store, target, on_progress, retire=retire)


def raw(world, url):
    return RawStore(SimpleNamespace(home=world.home, store_url=url))


def test_a_ledger_moves_whole_and_goes_on_from_there(world, shop, target):
    before = shop.dump()
    world.do("DELETE FROM customers WHERE id = 1")
    waiting = world.propose("DELETE FROM customers WHERE id = 2")
    note = world.admin.checkpoint().note
    assert len(list(world.admin.blame("db", "orders", 10))) == 1
    db = world.ledger.store.db
    db.define("CREATE TABLE a_plugins (name TEXT PRIMARY KEY, raw BLOB);")
    db.execute_many("INSERT INTO a_plugins VALUES (?, ?)", [("tab\t", b"\0\xff")])
    source = raw(world, None).dump()

    done = cli("store", "copy", target, "--json", env=world.environment("admin"))
    assert done.returncode == 0, done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    assert json.loads(done.stdout)["rows"] == {name: len(rows) for name, rows in source.items()}
    assert raw(world, target).dump() == source

    with pytest.raises(StoreUnavailable, match="has moved to postgresql://") as refused:
        world.approve(waiting)
    assert PASSWORD not in refused.value.detail
    assert world.admin.action(waiting.id).status == waiting.status

    world.store_url = target
    world.restart()
    assert world.approve(waiting).status == "executed"
    assert world.roll_back().status == "rolled_back"
    assert shop.dump() == before
    assert world.admin.verify(checkpoints=[note]).ok


def test_only_an_admin_copies_or_reopens(world, target):
    for command in (["copy", target], ["reopen"]):
        assert "FORBIDDEN" in cli("store", *command, env=world.environment("agent")).stderr
    assert "CONFIRMATION_REQUIRED" in cli("store", "copy", target, env=world.environment()).stderr
    assert not raw(world, target).tables()
    copy(world, target)
    assert cli("store", "reopen", env=world.environment("admin")).returncode == 0
    world.principal("later")
    assert world.event_types(principal="later")[0] == "principal.created"


def test_another_ledger_is_never_overwritten(world, target, tmp_path):
    World(tmp_path / "other", target).close()
    before = raw(world, target).dump()
    with pytest.raises(InvalidState, match="already holds a ledger"):
        copy(world, target)
    assert raw(world, target).dump() == before
    world.principal("still-open")


def test_a_copy_that_breaks_off_leaves_nothing_and_can_be_repeated(world, target):
    def break_off(table, done, total):
        if table == "tokens":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy(world, target, break_off)
    assert raw(world, target).events() == []
    copy(world, target, retire=False)
    assert raw(world, target).dump() == raw(world, None).dump()
    world.principal("still-open")


def test_a_dump_of_the_schema_restores_to_a_working_ledger(world, shop, target, postgres, tmp_path):
    before = shop.dump()
    world.do("DELETE FROM customers WHERE id = 1")
    world.admin.checkpoint()
    copy(world, target)
    dump, world.store_url = tmp_path / "ledger.dump", postgres.new_database()
    for program, *arguments in (
        ["pg_dump", "--format", "custom", "--schema", SCHEMA, "--file", dump, target],
        ["pg_restore", "--no-owner", "--dbname", world.store_url, dump],
    ):
        subprocess.run([postgres.bin / program, *arguments], check=True)
    world.restart()
    assert (world.roll_back().status, shop.dump()) == ("rolled_back", before)
    assert world.admin.verify().ok
    with pytest.raises(REFUSED):
        raw(world, world.store_url).run("DELETE FROM events")


def test_a_copy_that_was_killed_before_it_retired_the_source_can_be_finished(world, target):
    copy(world, target, retire=False)  # As such a kill leaves the two.
    before = raw(world, target).dump()
    assert copy(world, target).rows == {name: len(rows) for name, rows in before.items()}
    assert raw(world, target).dump() == before
    with pytest.raises(StoreUnavailable, match="has moved to postgresql://"):
        world.principal("later")


def test_a_copy_that_has_fallen_behind_does_not_retire_the_source(world, target):
    copy(world, target, retire=False)
    world.principal("later")
    with pytest.raises(InvalidState, match="already holds a ledger"):
        copy(world, target)
    world.principal("still-open")
