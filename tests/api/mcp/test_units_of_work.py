"""A merge, an erasure and a backfill each take one approval, beside a writer, and roll back.

BACKFILL_ROWS=200000 runs the backfill at full size.
"""

import json
import os
import random
from contextlib import ExitStack
from itertools import count

import pytest

from support.busy_writer import writing
from support.live_database import LivePostgres, LiveSqlite
from support.mcp_host import field, over_http

ROWS = int(os.environ.get("BACKFILL_ROWS", 2_400))
BATCHES = 40 if ROWS > 10_000 else 2
SHOP = f"""
CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, phone text);
CREATE TABLE addresses (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, street text);
CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, buyer_email text);
CREATE TABLE visits (id int PRIMARY KEY, path text, slug text, hits int DEFAULT 0);
INSERT INTO users VALUES
    (1, 'a@example.com', '1'), (2, 'a2@example.com', '2'), (3, 'c@example.com', '3');
INSERT INTO addresses VALUES (1, 1, 'One'), (2, 2, 'Two'), (3, 3, 'Three'), (4, 3, 'Four');
INSERT INTO orders VALUES
    (1, 2, 'a2@example.com'), (2, 2, 'a2@example.com'), (3, 3, 'c@example.com');
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
INSERT INTO visits (id, path) SELECT i, '/Page/' || i FROM n
"""
MERGE = """BEGIN;
UPDATE orders SET user_id = 1 WHERE user_id = 2;
UPDATE addresses SET user_id = 1 WHERE user_id = 2;
DELETE FROM users WHERE id = 2 RETURNING email;
COMMIT;"""
THE_PERSON = [{"$returned": [0, "id"]}]
ERASURE = [
    {"statement": "SELECT id FROM users WHERE email = ?", "parameters": ["c@example.com"]},
    {"statement": "DELETE FROM addresses WHERE user_id = ?", "parameters": THE_PERSON},
    {
        "statement": "UPDATE orders SET user_id = NULL, buyer_email = NULL WHERE user_id = ?",
        "parameters": THE_PERSON,
    },
    {"statement": "DELETE FROM users WHERE id = ?", "parameters": THE_PERSON},
]
BACKFILL = "UPDATE visits SET slug = lower(path) WHERE slug IS NULL AND id > ? AND id <= ?"


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    if request.param == "sqlite":
        yield LiveSqlite(tmp_path / "shop.db", f"PRAGMA journal_mode = WAL; {SHOP}")
        return
    database = LivePostgres(request.getfixturevalue("postgres"))
    database.write(SHOP)
    yield database
    database.close()
    database.drop()


@pytest.mark.parametrize("way", ["mcp", "client"])
def test_each_takes_one_approval_and_rolls_back(scene, db, way):
    world, name = scene.world, f"{scene.db}-shop"
    world.admin.add_resource(name, db.url)
    world.admin.set_grants(
        scene.agent.me().name, [{"resource": name, "permissions": ["read", "write", "delete"]}]
    )
    tables = ("users", "addresses", "orders")
    before = [db.rows(f"SELECT * FROM {table} ORDER BY id") for table in tables]
    dice, new_ids, writes = random.Random(1), count(ROWS + 1), count(1)

    def visit():
        db.write_meanwhile(
            f"INSERT INTO visits (id, path) VALUES ({next(new_ids)}, '/New'); "
            f"UPDATE visits SET hits = hits + 1 WHERE id = {dice.randint(1, ROWS)}"
        )
        next(writes)

    def propose(run, operation, params):
        asked = {
            "resource": name,
            "operation": operation,
            "params": params,
            "run_id": f"{name}-{run}",
        }
        if way == "client":
            return scene.agent.propose(**asked)
        return scene.agent.action(field("action_id", host.say("propose", **asked)))

    def approve(action, **more):
        assert action.status == "pending", action.validation.reasoning
        return world.reviewer.approve(action.id, action.preview.digest, **more)

    with ExitStack() as stack:
        host = way == "mcp" and stack.enter_context(over_http(scene.url, scene.token("agent")))
        wait_for_a_write = stack.enter_context(writing(visit, every=0.005))

        merge = approve(propose("merge", "transaction", {"script": MERGE}))
        assert merge.result.output["statements"][2]["rows"] == [["a2@example.com"]]
        if host:
            told = host.say("wait_for_decision", action_id=merge.id).splitlines()[-1]
            assert json.loads(told.removeprefix("Result of statements[2]: "))["rows"] == [
                ["a2@example.com"]
            ]
        assert approve(propose("erasure", "transaction", {"statements": ERASURE})).result
        assert db.rows("SELECT id, user_id FROM orders ORDER BY id") == [(1, 1), (2, 1), (3, None)]

        size = ROWS // BATCHES
        for low in reversed(range(0, ROWS, size)):  # The first takes in the writer's new rows too.
            is_first = low + size == ROWS
            span = [low, 2**30 if is_first else low + size]
            batch = propose("backfill", "sql", {"statement": BACKFILL, "parameters": span})
            wait_for_a_write()
            assert (
                approve(batch, up_to_items=2 * ROWS) if is_first else batch
            ).status == "executed"
        assert db.one(f"SELECT count(slug) FROM visits WHERE id <= {ROWS}") == ROWS

        for run in ("backfill", "erasure", "merge"):
            report = world.roll_back(f"{name}-{run}")
            assert (report.status, all(it.verified for it in report.actions)) == (
                "rolled_back",
                True,
            )

    assert [db.rows(f"SELECT * FROM {table} ORDER BY id") for table in tables] == before
    written = next(writes) - 1
    assert db.rows("SELECT count(slug), count(*), sum(hits) FROM visits") == [
        (0, ROWS + written, written)
    ]
