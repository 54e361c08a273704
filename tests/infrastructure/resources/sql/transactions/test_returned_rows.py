"""The rows that statements return: in the result, and as values for later statements."""

import pytest

from safety_ledger import Forbidden, InvalidOperation
from support.world import ALL

ADD = "INSERT INTO users (name) VALUES ('new') RETURNING id, name"
NOTHING = {"columns": [], "rows": [], "truncated": False}


def returned(*rows, columns=("id", "name"), truncated=False):
    return {"columns": list(columns), "rows": list(rows), "truncated": truncated}


def test_they_are_the_real_executions_and_a_repeat_gives_the_same(world, shop):
    action = world.propose(ADD, idempotency_key="k")
    shop.write("INSERT INTO users (name) VALUES ('meanwhile')")
    output = world.approve(action).result.output
    assert output == returned([shop.one("SELECT id FROM users WHERE name = 'new'"), "new"])
    world.restart()
    assert world.propose(ADD, idempotency_key="k").result.output == output
    assert world.agent.execute(action.id).result.output == output
    assert [it.result.output for it in world.agent.actions()] == [output]


def test_no_returning_gives_no_output_and_no_row_gives_the_columns(world, shop):
    assert world.do("DELETE FROM orders WHERE id = 1").result.output is None
    assert world.do("DELETE FROM users WHERE id = 0 RETURNING id, name").result.output == returned()


def test_they_are_bounded_and_the_statement_still_runs_whole(world, shop, propose):
    world.restart("[limits]\nreturned_rows = 2\nreturned_bytes = 200")
    action = world.do("UPDATE orders SET note = 'x' WHERE id < 9 RETURNING note")
    assert action.result.output == returned(["x"], ["x"], columns=["note"], truncated=True)
    assert action.result.affected_count == 4
    long = "y" * 150
    both = propose(
        [f"UPDATE orders SET note = '{long}' WHERE id = {n} RETURNING note" for n in (1, 2)]
    )
    first, second = world.approve(both).result.output["statements"]
    assert (first["rows"], second["rows"], second["truncated"]) == ([[long]], [], True)


@pytest.mark.parametrize("stage", ["supervised", "autonomous"])
def test_they_need_a_grant_to_read(world, shop, stage):
    grants = [
        {"resource": "db", "permissions": ["write"]},
        {"resource": "db", "permissions": ["read"], "scope": ["orders"]},
    ]
    agent = world.principal("writer", grants=grants, stage=stage)

    def output(statement):
        action = agent.propose("db", "sql", {"statement": statement})
        return agent.action((action if action.result else world.approve(action)).id).result.output

    assert output("UPDATE orders SET note = 'x' WHERE id = 1 RETURNING note")["rows"] == [["x"]]
    for statement in [
        "UPDATE users SET order_count = 1 WHERE id = 1 RETURNING *",
        "INSERT INTO users (name) VALUES ('new') RETURNING id",
        "UPDATE orders SET note = 'y' WHERE id = 1 RETURNING (SELECT max(name) FROM users)",
    ]:
        withheld = output(statement)
        assert (withheld["rows"], withheld["truncated"]) == ([], True), statement
        assert "no grant to read 'users'" in withheld["withheld"]


def test_an_error_does_not_quote_what_is_out_of_scope(world, db, shop):
    scoped = world.principal(
        "scoped", grants=[{"resource": "db", "permissions": ALL, "scope": ["orders"]}]
    )
    value = "(SELECT 'secret ' || name FROM users WHERE id = 1)"
    fails = f"json_extract('{{}}', {value})" if db.engine == "sqlite" else f"CAST({value} AS int)"
    statement = f"UPDATE orders SET user_id = {fails}"
    with pytest.raises(InvalidOperation, match="secret a"):
        world.propose(statement)
    with pytest.raises(Forbidden, match="'read' on 'users'") as refusal:
        scoped.propose("db", "sql", {"statement": statement})
    assert "secret" not in refusal.value.detail


def test_they_go_with_a_purge(world, shop):
    action = world.do(ADD)
    world.admin.purge("run")
    assert world.admin.action(action.id).result.output is None
    assert world.admin.verify().ok


def test_a_later_statement_uses_the_key_that_was_really_drawn(world, shop, propose, undone):
    action = propose(
        [
            "BEGIN",
            ADD,
            (
                "INSERT INTO orders (user_id, note) VALUES (?, ?)",
                [{"$returned": [1, "id"]}, "first"],
            ),
            ("UPDATE orders SET user_id = :to WHERE id = 1", {"to": {"$returned": [1, "id"]}}),
            "SELECT count(*) AS n FROM orders",
            "COMMIT",
        ]
    )
    shop.write("INSERT INTO users (name) VALUES ('meanwhile')")
    before = shop.dump()
    output = world.approve(action).result.output
    key = shop.one("SELECT id FROM users WHERE name = 'new'")
    counted = returned([5], columns=["n"])
    assert output == {
        "statements": [NOTHING, returned([key, "new"]), NOTHING, NOTHING, counted, NOTHING]
    }
    assert shop.one(f"SELECT count(*) FROM orders WHERE user_id = {key}") == 2
    undone()
    assert shop.dump() == before


def test_a_key_that_is_passed_on_with_no_foreign_key_does_not_go_stale(world, db, live, propose):
    live(
        f"CREATE TABLE a (id {db.serial}, name text); "
        "CREATE TABLE log (name text PRIMARY KEY, about int)"
    )
    action = propose(
        [
            "INSERT INTO a (name) VALUES ('x') RETURNING id",
            ("INSERT INTO log VALUES ('made', ?)", [{"$returned": [0, "id"]}]),
        ]
    )
    db.write("INSERT INTO a (name) VALUES ('meanwhile')")
    assert world.approve(action).status == "executed"
    assert db.one("SELECT about FROM log") == db.one("SELECT id FROM a WHERE name = 'x'")


def test_values_of_each_type_are_passed_on_exactly(world, db, live, propose):
    values = {
        "text": "'it''s 100%'",
        "bigint": "2047948614742839297",
        "float": "0.1",
        "int": "NULL",
    }
    if db.engine == "sqlite":
        values |= {"blob": "x'00ff'"}
    else:
        values |= {
            "bytea": "'\\x00ff'",
            "numeric": "1.50",
            "jsonb": """'"text"'""",
            "int[]": "'{1,NULL}'",
        }
        values |= {"timestamptz": "'2020-01-02 03:04:05.678901+02'", "boolean": "true"}
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(values))
    live(f"CREATE TABLE a ({columns}); CREATE TABLE b ({columns})")
    passed = [{"$returned": [0, f"c{n}"]} for n in range(len(values))]
    action = propose(
        [
            f"INSERT INTO a VALUES ({', '.join(values.values())}) RETURNING *",
            (f"INSERT INTO b VALUES ({', '.join('?' * len(values))})", passed),
        ]
    )
    first, second = world.agent.changes(world.approve(action).id)
    assert repr(first.after) == repr(second.after)


def test_a_wrong_reference_says_what_is_wrong(shop, propose):
    for first, reference, words in [
        (ADD, [0, "key"], "must return one column 'key', and it returns: id, name"),
        (ADD, [1, "id"], "earlier statement"),
        (ADD, [-1, "id"], "earlier statement"),
        (ADD, "id", "earlier statement"),
        ("DELETE FROM orders WHERE id = 1", [0, "id"], "Add RETURNING id"),
        ("SELECT id FROM users WHERE id = 0", [0, "id"], "returned no row"),
    ]:
        with pytest.raises(InvalidOperation, match=rf"statements\[1\].*{words}"):
            propose([first, ("DELETE FROM orders WHERE user_id = ?", [{"$returned": reference}])])
