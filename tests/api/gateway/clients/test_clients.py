"""One scenario for each client in `programs`, which all have these steps:

read         the users, by each way of reading that the client has
describe     the columns of `orders`
sign_up      adds a user and an order, around a savepoint that fails, and returns their keys
add_orders   adds many for user 1, and returns their keys
copy_orders  adds many for user 2, if the client has COPY
tidy         updates two orders and deletes the third
"""

import pytest

from support.processes import eventually

WITH_COPY = ("psql", "psycopg2", "psycopg3", "asyncpg", "node_postgres")
CLIENTS = (*WITH_COPY, "sqlalchemy", "django", "mcp_server")
NAME = "Zoë O'Neill; --"
NOTES = ["it's", 'a "b", c', "back\\slash", "tab\tand\nline", "100% $1 :x", "日本語", "; COMMIT"]

pytestmark = [pytest.mark.extended, pytest.mark.parametrize("client", CLIENTS)]


def held(gate, waiting):
    """The action that the client is waiting for."""
    eventually(lambda: waiting.done() or gate.actions("agent", status="pending"))
    assert not waiting.done(), waiting.result()
    return gate.held()


def assert_reads(program):
    found = program.do("read")
    assert found == {way: [[1, "a"], [2, "b"]] for way in {"plain", *found}}


def assert_refused(client, answer, why):
    # That server tells its model an error's message, and not its code.
    assert answer.get("sqlstate", answer) == (None if client == "mcp_server" else "42501"), answer
    assert "othing was committed" in answer["message"]
    assert why in answer["message"]


def write_and_roll_back(gate, client, who, write):
    before = gate.db.dump()

    user, order = write("sign_up", NAME)
    added = write("add_orders", NOTES)
    write("tidy")

    assert gate.db.rows("SELECT id, name FROM users WHERE id > 2") == [(user, NAME)]
    orders = [(1, 1, "seen"), (2, 2, "seen"), (order, user, "first")]
    orders += [(key, 1, note) for key, note in zip(added, NOTES, strict=True)]
    assert gate.db.rows("SELECT * FROM orders ORDER BY id") == orders
    if client in WITH_COPY:
        write("copy_orders", NOTES)
        copied = gate.db.rows(
            f"SELECT user_id, note FROM orders WHERE id > {added[-1]} ORDER BY id"
        )
        assert copied == [(2, note) for note in NOTES]
    statuses = [action.status for action in gate.actions(who)]
    assert statuses == ["executed"] * (4 if client in WITH_COPY else 3)

    assert gate.world.roll_back(gate.run_of(who)).status == "rolled_back"
    assert gate.db.dump() == before


def test_it_reads_and_writes_unattended_and_its_run_rolls_back(gate, client, start):
    program = start("trusted")
    assert_reads(program)
    assert program.do("describe") == ["id", "user_id", "note"]
    assert gate.actions() == []

    write_and_roll_back(gate, client, "trusted", program.do)
    assert_reads(program)


def test_it_is_held_and_then_the_keys_that_it_was_given_are_stored(gate, client, start):
    program = start("agent")

    def approved(*step):
        before, waiting = gate.db.dump(), gate.meanwhile(program.do, *step)
        action = held(gate, waiting)
        assert gate.db.dump() == before
        gate.world.reviewer.approve(action.id, action.preview.digest)
        return waiting.result()

    write_and_roll_back(gate, client, "agent", approved)


def test_a_rejection_is_its_error_and_it_carries_on(gate, client, start):
    program, before = start("agent"), gate.db.dump()
    steps = [("sign_up", NAME), ("add_orders", NOTES), ("tidy",)]
    for step in [*steps, ("copy_orders", NOTES)] if client in WITH_COPY else steps:
        waiting = gate.meanwhile(program.attempt, *step)
        gate.world.reviewer.reject(held(gate, waiting).id, "Not today")
        assert_refused(client, waiting.result(), "Not today")
    assert_reads(program)
    assert gate.db.dump() == before


def test_with_a_grant_to_read_it_reads_and_is_refused_a_write(gate, client, start):
    gate.add("reader", ["read"], stage="autonomous")
    program, before = start("reader"), gate.db.dump()
    assert_refused(client, program.attempt("sign_up", NAME), "no grant to change")
    assert_refused(client, program.attempt("add_orders", NOTES), "no grant to change")
    assert_reads(program)
    assert gate.db.dump() == before
