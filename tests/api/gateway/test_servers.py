"""Real server processes: several workers, and kills at each step of a commit."""

import socket
from contextlib import closing

import pytest

from support.gateway import Gate
from support.processes import cli, eventually, free_port, killed, server
from support.wire import framed, messages_in

BUMP = "UPDATE orders SET note = note || '!' WHERE id = 1"
TRANSACTION = "infrastructure.resources.postgres.gateway.transaction:RelayedTransaction"
STEPS = {
    "before it is judged": ("application.actions.assess:Assessor.assess", False, False),
    "before its claim": ("application.actions.attempts:Attempts.claim", False, False),
    "after its claim": ("application.actions.attempts:Attempts.claim", True, False),
    "marked": (
        "infrastructure.resources.postgres.gateway.opening:_ClientsConnection.reset",
        False,
        False,
    ),
    "committed": ("infrastructure.resources.postgres.markers.commit", True, True),
    "recorded": ("application.actions.claims:Claims.record_executed", True, True),
}
STEPS_WHEN_HELD = {
    "waiting": (f"{TRANSACTION}.pause", False, False),
    "claimed": (f"{TRANSACTION}.apply", False, False),
    "written": ("infrastructure.resources.postgres.markers.commit", False, False),
    "committed": (f"{TRANSACTION}.apply", True, True),
}
SERVE_AND_SEND = """
import psycopg, threading, time
from safety_ledger.api.gateway.listener import Gateway, listen

def approve():
    while not (waiting := list(client.actions(run_id=RUN, status="pending"))):
        time.sleep(0.02)
    client.approve(waiting[0].id, waiting[0].preview.digest)

listener = listen("127.0.0.1", 0)
with Gateway(open_ledger(), listener, "").running():
    if APPROVES:
        threading.Thread(target=approve, daemon=True).start()
    psycopg.connect(URL, port=listener.getsockname()[1], autocommit=True).execute(BUMP)
"""


@pytest.mark.parametrize(
    ("who", "step"),
    [*(("trusted", it) for it in STEPS), *(("agent", it) for it in STEPS_WHEN_HELD)],
)
def test_a_kill_leaves_it_done_once_or_not_at_all(gate, who, step):
    target, after, is_done = (STEPS if who == "trusted" else STEPS_WHEN_HELD)[step]
    approves, run, world = who == "agent" and step != "waiting", gate.run_of(who), gate.world
    given = f"RUN, URL, BUMP, APPROVES = {(run, gate.url(who), BUMP, approves)!r}"
    killed(world.environment("reviewer"), given + SERVE_AND_SEND, target, after=after)

    eventually(
        lambda: world.ledger.recovery.catch_up() or not gate.actions(who, status="executing")
    )
    world.ledger.recovery.catch_up()
    note = "SELECT note FROM orders WHERE id = 1"
    assert gate.db.one(note) == ("one!" if is_done else "one")
    assert len(gate.actions(who, status="executed")) == is_done

    if not is_done:  # Its client has looked its run up, and sends it again.
        for action in gate.actions(who, status="pending"):
            world.approve(action)
        gate.connect(who).execute(BUMP)
    assert ([it.status for it in gate.actions(who)], gate.db.one(note)) == (["executed"], "one!")
    assert (world.roll_back(run).status, gate.db.one(note)) == ("rolled_back", "one")


def test_any_worker_or_server_takes_a_decision_or_a_cancel_request(gateway):
    world, db, own_port = gateway
    port = free_port()
    with (
        server(world.environment(), "--workers", "2", "--postgres-port", str(port)) as url,
        closing(Gate(world, db, port)) as gate,
    ):
        taken = cli(
            "serve", "--port", free_port(), "--postgres-port", port, env=world.environment()
        )
        assert (taken.returncode, "cannot listen" in taken.stderr) == (1, True)

        client, notices = gate.connect("agent"), []
        client.add_notice_handler(lambda it: notices.append(it.message_primary))
        done = gate.meanwhile(client.execute, BUMP)
        action = world.approve(gate.held())
        assert done.result().rowcount == 1
        assert f"{url}/actions/{action.id}" in notices[0]

        with socket.create_connection(("127.0.0.1", port)) as raw, raw.makefile("rb") as answers:
            token = world.tokens[gate.name("agent")].encode()
            raw.sendall(
                framed(b"", b"\0\3\0\0user\0auto\0database\0shop\0\0") + framed(b"p", token + b"\0")
            )
            key = next(body for kind, body in messages_in(answers) if kind == b"K")
            raw.sendall(framed(b"Q", b"SELECT pg_sleep(25)\0"))
            eventually(
                lambda: db.one(
                    f"SELECT count(*) FROM pg_locks WHERE pid = {int.from_bytes(key[:4])}"
                )
            )
            with socket.create_connection(("127.0.0.1", own_port)) as other_server:
                other_server.sendall(framed(b"", (80877102).to_bytes(4) + key))
            assert b"user request" in next(
                body for kind, body in messages_in(answers) if kind in b"EC"
            )
