"""The views that follow the log give the same answers however they came to be."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.application.audit.ports import unwatched
from safety_ledger.application.ports.store import EventFilter, Window
from safety_ledger.domain.errors import StalePreview
from safety_ledger.infrastructure.audit.views import SqlAuditViews
from safety_ledger.infrastructure.projections import rebuild
from safety_ledger.infrastructure.projections.followers import (
    bitmaps,
    indexer,
    items,
    search,
    times,
)
from support.tampering import RawStore

MANY = """
CREATE TABLE many (a INT, b TEXT, n INT, PRIMARY KEY (a, b));
WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 4500)
INSERT INTO many SELECT i, 'é', 0 FROM s;
CREATE TABLE odd (k TEXT PRIMARY KEY, n INT);
INSERT INTO odd VALUES (hex(zeroblob(3000)) || 'a', 0), (hex(zeroblob(3000)) || 'b', 0);
"""


@pytest.fixture
def store_url(each_store):
    return each_store


@pytest.fixture
def small_steps(monkeypatch):
    """So that a short log crosses many blocks and steps."""
    for module in (bitmaps, search, times):
        monkeypatch.setattr(module, "BLOCK", 8)
    for module in (indexer, items):
        monkeypatch.setattr(module, "EVENTS_A_STEP", 7)
    monkeypatch.setattr(rebuild, "EVENTS_AT_ONCE", 5)
    monkeypatch.setattr(items, "ITEMS_A_STEP", 1)


def test_any_combination_of_filters_equals_a_scan_of_the_log(small_steps, world, shop, time_is):
    chance, start = random.Random(3), datetime.now(UTC) - timedelta(hours=2)
    waiting, tables, views = [], {}, world.ledger.store.views
    for number in range(45):
        # Clocks disagree, so times are not in the log's order.
        moment = start + timedelta(minutes=number + chance.randrange(-9, 9))
        with time_is(moment):
            if waiting and chance.random() < 0.45:
                action = waiting.pop(chance.randrange(len(waiting)))
                world.approve(action) if chance.random() < 0.6 else world.admin.reject(action.id)
            else:
                table = chance.choice(["other", "orders"])
                statement = f"INSERT INTO {table} (id) VALUES ({100 + number})"
                waiting.append(world.propose(statement, run=f"run{number % 3}"))
                tables[waiting[-1].id] = table
        if chance.random() < 0.3:
            views.search.index.catch_up()
    log = list(world.admin.events())
    statuses = {id: world.admin.action(id).status for id in tables}
    conditions = {
        "run_id": (["run0", "run1"], lambda e, v: e.run_id == v),
        "collection": (["other", "orders"], lambda e, v: tables.get(e.action_id) == v),
        "statuses": (
            [["pending"], ["executed", "rejected"]],
            lambda e, v: statuses.get(e.action_id) in v,
        ),
        "actor": (["agent", "admin"], lambda e, v: e.actor == v),
        "types": ([["action.proposed", "run.opened"]], lambda e, v: e.type in v),
        "since": ([e.timestamp for e in log], lambda e, v: e.timestamp >= v),
        "until": ([e.timestamp for e in log], lambda e, v: e.timestamp < v),
    }
    answered = 0
    for _ in range(250):
        names = chance.sample(sorted(conditions), chance.randint(1, 3))
        where = {name: chance.choice(conditions[name][0]) for name in names}
        after, newest, limit = (
            chance.randrange(len(log)),
            chance.random() < 0.5,
            chance.randint(1, 30),
        )
        expected = [
            event.position
            for event in (log[::-1] if newest else log)
            if (event.position < after if newest else event.position > after)
            and all(conditions[name][1](event, value) for name, value in where.items())
        ]
        found = views.events(EventFilter(**where), Window(after, limit, newest))
        assert [it.position for it in found] == expected[:limit], where
        answered += bool(found)
    assert answered > 120


def test_a_large_effect_is_taken_in_by_parts_and_only_as_it_last_stood(small_steps, world, guard):
    file = guard(MANY)
    action = world.propose("UPDATE many SET n = n + 1")
    follower = world.ledger.store.views.search.items
    while follower.place()[1] == 0:
        follower.catch_up(steps=1)
    file.write("UPDATE many SET n = 7 WHERE a = 4400")
    with pytest.raises(StalePreview) as stale:
        world.approve(action)
    [attempt] = world.admin.blame("db", "many", '[4400, "é"]', attempts=True)
    assert (attempt.after["n"], attempt.executed_at) == (8, None)
    world.approve(stale.value.action)
    for a in (1, 2_001, 4_500):
        [entry] = world.admin.blame("db", "many", f'[{a},"é"]', attempts=True)
        assert (entry.before["a"], entry.after["n"], entry.status) == (a, 1, "executed")
    assert RawStore(world).run("SELECT count(*) FROM item_history") == [(4_500,)]

    world.do("UPDATE odd SET n = 1 WHERE k LIKE '%b'")
    assert [len(list(world.admin.blame("db", "odd", "0" * 6_000 + it))) for it in "ab"] == [0, 1]


def test_a_rebuild_gives_back_every_view_as_it_was(small_steps, world, story):
    world.admin.purge("theirs")
    world.ledger.blame.views.follow()
    raw = RawStore(world)
    before = raw.dump()
    assert all(before[table] for table in ("item_history", "totals", "bitmaps"))
    raw.run("UPDATE actions SET status = 'approved'")
    raw.run("DROP TABLE totals")
    raw.run("DELETE FROM bitmaps")
    stages = []
    SqlAuditViews(world.ledger.store).rebuild(lambda *step: stages.append(step))
    after, size = raw.dump(), len(before["events"])
    # A count that has gone back to zero leaves its row behind.
    for dump in (before, after):
        dump["bitmaps"] = [row for row in dump["bitmaps"] if row[3]]
        dump["meta"] = [row for row in dump["meta"] if row[0] != "rebuilt"]
        dump["tallies"] = [row for row in dump["tallies"] if any(row[4:])]
    assert after == before
    assert {stage: (done, total) for stage, done, total in stages} == dict.fromkeys(
        ("Views", "Search index", "Item history"), (size, size)
    )


def test_a_rebuild_that_breaks_off_leaves_the_old_views(world, story):
    def break_off(*_):
        raise KeyboardInterrupt

    before = RawStore(world).dump()
    with pytest.raises(KeyboardInterrupt):
        SqlAuditViews(world.ledger.store).rebuild(break_off)
    assert RawStore(world).dump() == before


def test_a_purge_takes_the_runs_keys_out_of_the_views_at_once(world, guard):
    guard("CREATE TABLE people (email TEXT PRIMARY KEY);")
    world.do("INSERT INTO people VALUES ('private@example.com')", run="gone")
    world.do("INSERT INTO people VALUES ('kept@example.com')", run="kept")
    assert len(list(world.admin.blame("db", "people", "private@example.com"))) == 1
    world.admin.purge("gone")
    for _ in range(2):
        assert "private@" not in repr(RawStore(world).dump())
        assert list(world.admin.blame("db", "people", "private@example.com")) == []
        assert len(list(world.admin.blame("db", "people", "kept@example.com"))) == 1
        SqlAuditViews(world.ledger.store).rebuild(unwatched)


def test_a_search_that_a_rebuild_overtakes_is_asked_again(world, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.setattr(bitmaps, "bearing_any", real)
        for table in ("followers", "bitmaps", "event_times", "block_times", "totals"):
            RawStore(world).run(f"DELETE FROM {table}")  # As a rebuild's first stage leaves them.
        return real(*arguments)

    real = bitmaps.bearing_any
    monkeypatch.setattr(bitmaps, "bearing_any", overtaken)
    assert world.event_types(type="principal.created") == ["principal.created"] * 3
