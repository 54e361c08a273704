"""A commit that needs a person waits with no lock held, and stores what its client was given."""

import socket

import psycopg
import pytest

from safety_ledger import InvalidState
from safety_ledger.api.gateway.gate import LedgerGate
from support.gateway import refusal
from support.processes import eventually

SCHEMA = """
CREATE TABLE totals (id int PRIMARY KEY, orders int);
CREATE TABLE log (id serial PRIMARY KEY, what text, at timestamptz DEFAULT now());
CREATE FUNCTION count_order() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE totals SET orders = orders + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
    INSERT INTO log (what) VALUES (TG_OP);
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER INSERT OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION count_order();
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_notify('secrets', NEW.word); RETURN NULL; END $$;
CREATE TRIGGER told AFTER UPDATE ON secrets FOR EACH ROW EXECUTE FUNCTION tell();
"""
NOTE = "UPDATE orders SET note = 'new' WHERE id = 1"
AT_ONCE = {"options": "-c safety_ledger.wait_seconds=0"}


def sign_up(db):
    """As an ORM does it. Returns the values that it was given."""
    with db.transaction():
        user = db.execute("INSERT INTO users (name) VALUES ('new') RETURNING *").fetchone()
        order = db.execute(
            f"INSERT INTO orders (user_id) VALUES ({user[0]}) RETURNING *"
        ).fetchone()
    return user, order


def stored(gate):
    user = gate.db.rows("SELECT * FROM users WHERE name = 'new'")
    return (*user, *gate.db.rows("SELECT * FROM orders WHERE user_id > 2"))


def note(gate):
    return gate.db.one("SELECT note FROM orders WHERE id = 1")


def test_the_keys_and_times_that_it_was_given_are_stored(gate):
    gate.db.write("TRUNCATE totals, log; INSERT INTO totals VALUES (1, 3)")
    db, notices = gate.connect("agent"), []
    db.add_notice_handler(lambda it: notices.append(it.message_primary))
    given = gate.meanwhile(sign_up, db)
    action = gate.held()
    assert [it["statement"][:17] for it in action.params["statements"]] == [
        "INSERT INTO users",
        "INSERT INTO order",
    ]
    assert {it.collection for it in gate.world.reviewer.changes(action.id)} == {
        "users",
        "orders",
        "totals",
        "log",
    }
    gate.db.write(
        "BEGIN; LOCK users, orders, totals, log NOWAIT; "
        "INSERT INTO orders (user_id) VALUES (1); COMMIT"
    )

    gate.world.approve(action)

    assert given.result() == stored(gate)
    assert gate.db.rows("SELECT orders, (SELECT count(*) FROM log) FROM totals") == [(5, 2)]
    assert f"/actions/{action.id}" in notices[0]
    report = gate.world.roll_back(gate.run_of("agent"))
    assert (report.status, report.actions[0].verified, stored(gate)) == ("rolled_back", True, ())
    assert gate.db.rows("SELECT orders, (SELECT count(*) FROM log) FROM totals") == [(4, 1)]


def test_a_rejection_reaches_the_client_and_stands_when_it_is_sent_again(gate):
    db = gate.connect("agent")
    refused = gate.meanwhile(refusal, db.execute, NOTE)
    gate.world.reviewer.reject(gate.held().id, "Not that one")
    assert "Not that one" in refused.result()
    assert "Not that one" in refusal(db.execute, NOTE)
    assert (note(gate), len(gate.actions("agent"))) == ("one", 1)


def test_after_a_failure_it_never_runs_by_itself_and_sending_it_again_takes_up_the_approval(gate):
    first = gate.connect("agent", "auto", **AT_ONCE)
    told = refusal(sign_up, first)
    action = gate.held()
    assert f"/actions/{action.id}" in told
    assert f"/actions/{action.id}" in refusal(sign_up, first)

    assert gate.world.approve(action).status == "approved"
    gate.world.ledger.recovery.catch_up()
    for call in (gate.world.reviewer.execute, gate.world.client(gate.name("agent")).execute):
        with pytest.raises(InvalidState, match="only while its client waits"):
            call(action.id)
    assert stored(gate) == ()

    assert sign_up(gate.connect("agent", "auto", **AT_ONCE)) == stored(gate)
    assert [(it.id, it.status) for it in gate.actions("agent")] == [(action.id, "executed")]
    assert gate.world.roll_back(action.run_id).status == "rolled_back"
    assert stored(gate) == ()


@pytest.mark.parametrize(
    ("approved", "other"),
    [
        (NOTE, NOTE.replace("new", "other")),
        (NOTE, NOTE.replace("1", "2")),
        ("INSERT INTO users (id) VALUES (50)", "INSERT INTO users (id) VALUES (0)"),
        ("INSERT INTO public.orders VALUES (50, 1)", "INSERT INTO public.orders VALUES (9, 1)"),
        ("INSERT INTO orders (user_id) VALUES (1)", "INSERT INTO orders (user_id) VALUES (2)"),
        (
            "UPDATE users SET joined_at = now() + '1 day' WHERE id = 1",
            "UPDATE users SET joined_at = now() + '9 days' WHERE id = 1",
        ),
    ],
)
def test_another_transaction_does_not_take_it_up(gate, approved, other):
    db = gate.connect("agent", **AT_ONCE)
    refusal(db.execute, approved)
    gate.world.approve(gate.held())
    assert "held for a person" in refusal(db.execute, other)
    assert db.execute(approved).rowcount == 1


@pytest.mark.parametrize("theirs", ["theirs", "new"])
def test_later_work_is_not_overwritten_or_mistaken_for_its_own(gate, theirs):
    db = gate.connect("agent")
    refused = gate.meanwhile(refusal, db.execute, NOTE)
    action = gate.held()
    gate.db.write(NOTE.replace("new", theirs))
    gate.world.approve(action)
    assert "someone else changed" in refused.result()
    assert (note(gate), gate.world.admin.action(action.id).result) == (theirs, None)


def test_a_client_that_hangs_up_or_cancels_has_nothing_applied(gate):
    leaving, cancelling = gate.connect("agent"), gate.connect("agent")
    gate.meanwhile(leaving.execute, NOTE)
    first = gate.held()
    with socket.fromfd(leaving.fileno(), socket.AF_INET, socket.SOCK_STREAM) as its:
        its.shutdown(socket.SHUT_RDWR)
    refused = gate.meanwhile(refusal, cancelling.execute, NOTE.replace("new", "newer"))
    eventually(lambda: gate.held().id != first.id)
    eventually(lambda: cancelling.cancel_safe() or refused.done())
    assert "will not run by itself" in refused.result()
    for action in gate.actions("agent"):
        gate.world.approve(action)
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    sleeping += "AND application_name LIKE '%gateway'"
    cancelling.close()
    eventually(lambda: gate.db.one(sleeping) == 0)
    assert note(gate) == "one"


def test_of_two_clients_that_wait_for_one_approval_only_one_commits(gate):
    bump = "UPDATE orders SET note = note || '!' WHERE id = 1"
    notices, connections = [], [gate.connect("agent") for _ in range(2)]
    calls = []
    for db in connections:
        db.add_notice_handler(notices.append)
        calls.append(gate.meanwhile(db.execute, bump))
        eventually(lambda: len(notices) == len(calls))
    gate.world.approve(gate.held())
    errors = [it.exception() for it in calls]
    assert (errors.count(None), note(gate)) == (1, "one!")
    assert "Another connection" in str(errors)


def test_a_triggers_notification_is_sent_once_it_is_approved(gate):
    with psycopg.connect(gate.db.url, autocommit=True) as listener:
        listener.execute("LISTEN secrets")
        done = gate.meanwhile(
            gate.connect("agent").execute, "UPDATE secrets SET word = %s WHERE id = 1", ["x"]
        )
        gate.world.approve(gate.held())
        assert done.result().rowcount == 1
        assert [it.payload for it in listener.notifies(timeout=30, stop_after=1)] == ["x"]


def test_settings_made_in_it_last_as_they_would_have(gate):
    db = gate.connect("agent")
    done = gate.meanwhile(db.execute, f"BEGIN; SET TIME ZONE 'Asia/Tokyo'; {NOTE}; COMMIT")
    gate.world.approve(gate.held())
    done.result()
    assert db.info.parameter_status("TimeZone") == "Asia/Tokyo"
    assert db.execute("SHOW TimeZone").fetchone() == ("Asia/Tokyo",)


def test_a_bound_covers_the_statements_that_follow(gate):
    db, statement = gate.connect("agent"), "UPDATE orders SET note = %s WHERE id = %s"
    done = gate.meanwhile(db.execute, statement, ["x", 1])
    action = gate.held()
    gate.world.reviewer.approve(action.id, action.preview.digest, up_to_items=2)
    done.result()
    db.execute("SET safety_ledger.wait_seconds = 0")
    db.execute(statement, ["y", 2])
    refusal(db.execute, statement, ["z", 3])


def test_it_cannot_be_edited_and_an_override_needs_its_client_too(gate):
    gate.db.write(
        "INSERT INTO users (name) VALUES ('c'), ('d'); UPDATE orders SET user_id = id + 1"
    )
    db = gate.connect("agent")
    wipe = "UPDATE orders SET user_id = NULL WHERE id > 1; DELETE FROM users WHERE id IN (3, 4)"
    assert "It is blocked. Verdict: blocked." in refusal(db.execute, wipe)
    [action] = gate.actions("agent")
    assert action.validation.alternatives == []
    with pytest.raises(InvalidState, match="cannot be edited"):
        gate.world.reviewer.edit(action.id, params={"script": NOTE})
    assert gate.world.approve(action).status == "approved"
    db.execute(wipe)
    assert gate.db.one("SELECT count(*) FROM users") == 2


@pytest.mark.parametrize(
    "statement",
    [
        f"{NOTE} AND user_id = 1",
        "UPDATE orders SET note = 'for ' || user_id WHERE id = 1",
        f"{NOTE} RETURNING *",
    ],
)
def test_it_is_refused_if_a_value_that_it_went_by_has_changed(gate, statement):
    refused = gate.meanwhile(refusal, gate.connect("agent").execute, statement)
    action = gate.held()
    gate.db.write("UPDATE orders SET user_id = 2 WHERE id = 1")
    gate.world.approve(action)
    assert "someone else changed" in refused.result()
    assert note(gate) == "one"


def test_it_is_merged_with_later_work_on_a_column_that_it_does_not_name(gate):
    done = gate.meanwhile(gate.connect("agent").execute, NOTE)
    action = gate.held()
    gate.db.write("UPDATE orders SET user_id = 2 WHERE id = 1")
    gate.world.approve(action)
    done.result()
    assert gate.db.rows("SELECT * FROM orders WHERE id = 1") == [(1, 2, "new")]


@pytest.mark.parametrize(
    "rows", ["DEFAULT VALUES", "VALUES (DEFAULT, 1)", "(id) VALUES (nextval('orders_id_seq'))"]
)
def test_a_key_that_it_draws_can_differ_when_it_is_sent_again(gate, rows):
    db = gate.connect("agent", **AT_ONCE)
    refusal(db.execute, f"INSERT INTO orders {rows}")
    gate.world.approve(gate.held())
    assert db.execute(f"INSERT INTO orders {rows}").rowcount == 1


def test_it_does_not_wait_while_its_session_has_an_advisory_lock(gate):
    db, notices = gate.connect("agent", options="-c safety_ledger.wait_seconds=2"), []
    db.add_notice_handler(lambda it: notices.append(it.message_primary))
    db.execute("SELECT pg_advisory_lock(7)")
    assert "held for a person" in refusal(db.execute, NOTE)
    assert ["advisory lock" in it for it in notices] == [True]
    gate.world.approve(gate.held())
    assert db.execute(NOTE).rowcount == 1


def test_settings_made_by_set_config_last_too(gate):
    db = gate.connect("agent", autocommit=False)
    db.execute("SELECT set_config('app.tenant', %s, false)", ["7"])
    db.execute("SELECT set_config('app.step', 'one', true)")
    db.execute(NOTE)
    done = gate.meanwhile(db.commit)
    gate.world.approve(gate.held())
    done.result()
    asked = "SELECT current_setting('app.tenant'), current_setting('app.step')"
    assert db.execute(asked).fetchone() == ("7", "")


def test_a_cancel_request_that_comes_before_the_wait_ends_it(gate, monkeypatch):
    db, announce = gate.connect("agent"), LedgerGate.announce

    def cancel_and_approve(*arguments):
        db.cancel_safe()
        gate.world.approve(gate.held())
        announce(*arguments)

    monkeypatch.setattr(LedgerGate, "announce", cancel_and_approve)
    refusal(db.execute, NOTE)
    assert note(gate) == "one"
    assert db.execute(NOTE).rowcount == 1


@pytest.mark.parametrize("change", ["freeze", "grants"])
def test_an_approval_does_not_outlast_a_freeze_or_a_grant(gate, change):
    name, before = gate.name("agent"), gate.db.dump()
    refused = gate.meanwhile(refusal, gate.connect("agent").execute, "DELETE FROM orders")
    held = gate.held()
    if change == "freeze":
        gate.world.admin.freeze("Release day", principal=name)
    else:
        gate.world.admin.set_grants(name, [{"resource": "shop", "permissions": ["read", "write"]}])
    gate.world.approve(held)
    assert ("Release day" if change == "freeze" else "'delete' on 'orders'") in refused.result()
    assert gate.db.dump() == before
