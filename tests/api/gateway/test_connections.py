"""Signing in, TLS, the limits, and traffic that is malformed."""

import os
import random
import socket
import struct
from contextlib import closing, suppress

import psycopg
import pytest

from safety_ledger import InvalidSettings
from safety_ledger.api.gateway import handshake, protocol
from safety_ledger.application.ports.gateway import ClientGone, SessionEnded
from support.certificates import write_certificate
from support.gateway import Gate, relaying, shop_behind_a_gateway
from support.postgres_server import PostgresServer
from support.processes import eventually
from support.wire import framed, messages_in
from support.world import World

SETTINGS = """
[limits]
statement_seconds = 2
[gateway]
idle_in_transaction_seconds = 2
message_bytes = 100_000
connections_per_principal = 3
"""
NOTE = "UPDATE orders SET note = 'x' WHERE id = 1"


SYNC, GOODBYE = framed(b"S"), framed(b"X")
AN_EXTENDED_QUERY = [
    framed(b"P", b"s\0UPDATE orders SET note = $1 WHERE id = 1\0\0\1\0\0\0\x19"),
    framed(b"D", b"Ss\0"),
    framed(b"B", b"p\0s\0\0\1\0\0\0\1\0\0\0\1x\0\0"),
    framed(b"E", b"p\0\0\0\0\0"),
    framed(b"C", b"Pp\0"),
    framed(b"H"),
    SYNC,
    framed(b"Q", b"COPY orders (note) FROM STDIN\0"),
    framed(b"d", b"copied\n"),
    framed(b"c"),
]


def converse(gate, who, traffic):
    """Signs in, sends these bytes, and gives the kinds of message that come back after that."""
    run, token = gate.run_of(who).encode(), gate.world.tokens[gate.name(who)].encode()
    startup = b"\0\3\0\0user\0%s\0database\0shop\0safety_ledger.wait_seconds\0000\0\0" % run
    with socket.create_connection(("127.0.0.1", gate.port)) as raw, raw.makefile("rb") as answers:
        raw.sendall(framed(b"", startup) + framed(b"p", token + b"\0") + traffic)
        raw.shutdown(socket.SHUT_WR)
        found = list(messages_in(answers))
    return found[[kind for kind, _ in found].index(b"Z") + 1 :]


def kinds(answers):
    return b"".join(kind for kind, _ in answers)


def damaged(dice, data):
    data = bytearray(data)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.randint(0, 3)] = dice.choice(
            [b"", b"\0", b"\xff" * 4, dice.randbytes(2)]
        )
    return bytes(data)


def test_each_fault_in_signing_in_names_its_cause(gate, tmp_path):
    (tmp_path / "files").mkdir()
    gate.world.admin.add_resource("files", (tmp_path / "files").as_uri())
    url, admin = gate.url(), {"password": gate.world.tokens["admin"]}
    for given, words in [
        ({"password": "sl_wrong"}, "unknown or revoked"),
        ({"dbname": "files"}, "no grant on 'files'"),
        ({"dbname": "files", **admin}, "not a PostgreSQL database"),
        ({"dbname": "nothing", **admin}, "no resource 'nothing'"),
        ({"user": "..."}, "must be a run's ID"),
        ({"client_encoding": "LATIN1"}, "speaks UTF-8"),
        ({"options": "-c role=postgres"}, "'role' cannot be set"),
        ({"options": "-c no_such_setting=1"}, "no_such_setting"),
        ({"replication": "database"}, "does not relay replication"),
        ({"sslmode": "require"}, "does not support SSL"),
    ]:
        with pytest.raises(psycopg.OperationalError, match=words):
            psycopg.connect(url, **given)


def test_options_are_text_and_stay_text(gate):
    db = gate.connect(options=r"-c safety_ledger.reason=a\ -c\ role=postgres\\ --work-mem=8MB")
    asked = "SELECT current_setting('safety_ledger.reason'), current_setting('work_mem')"
    assert db.execute(asked).fetchone() == ("a -c role=postgres\\", "8MB")


def test_a_token_is_not_asked_for_in_the_clear_from_elsewhere(gate, monkeypatch):
    assert [
        handshake.is_loopback(it) for it in ("127.0.0.1", "::1", "::ffff:127.0.0.1", "192.0.2.1")
    ] == [True, True, True, False]
    monkeypatch.setattr(handshake, "is_loopback", lambda _: False)
    with pytest.raises(psycopg.OperationalError, match="not taken in the clear"):
        gate.connect()


def test_tls_on_both_sides(tmp_path, monkeypatch):
    """The database asks for channel binding, which only libpq's own session can give."""
    monkeypatch.setattr(handshake, "is_loopback", lambda _: False)
    certificate, key = tmp_path / "gateway.crt", tmp_path / "gateway.key"
    write_certificate("gateway", certificate, key)
    settings = f'[gateway]\ntls_certificate = "{certificate}"\ntls_key = "{key}"'
    server = PostgresServer()
    try:
        server.use_tls(certificate, key)
        strict = "?sslmode=require&channel_binding=require"
        with (
            shop_behind_a_gateway(tmp_path, server, settings, url_options=strict) as parts,
            closing(Gate(*parts)) as gate,
        ):
            with pytest.raises(psycopg.OperationalError, match="sslmode=require"):
                gate.connect(sslmode="disable")
            db = gate.connect(sslmode="verify-full", sslrootcert=certificate)
            assert db.execute(
                "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            ).fetchone() == (True,)
            large = "x" * 2_000_000
            assert db.execute("SELECT %s, generate_series(1, 3)", [large]).fetchall()[2] == (
                large,
                3,
            )
            db.execute(NOTE)
            assert [it.status for it in gate.actions()] == ["executed"]
    finally:
        server.remove()


def test_a_certificate_that_cannot_be_used_stops_the_start(tmp_path):
    world = World(tmp_path / "own", settings='[gateway]\ntls_certificate = "missing.crt"')
    with closing(world), pytest.raises(InvalidSettings, match=r"own/missing.crt"), relaying(world):
        pass


def test_an_idle_transaction_is_ended_and_lets_go_of_its_rows(gate):
    db = gate.connect(autocommit=False)
    db.execute(NOTE)
    gate.db.write("UPDATE orders SET note = 'theirs' WHERE id = 1")
    with pytest.raises(psycopg.errors.IdleInTransactionSessionTimeout, match="idle for 2 seconds"):
        db.commit()
    assert gate.actions() == []


def test_a_client_cannot_lift_the_limit_on_a_statement(gate):
    db = gate.connect()
    db.execute("SET statement_timeout = 0")
    with pytest.raises(psycopg.errors.QueryCanceled, match="more than 2 seconds"):
        db.execute(f"{NOTE}; SELECT pg_sleep(60)")
    assert db.execute("SELECT note FROM orders WHERE id = 1").fetchone() == ("one",)


def test_limits_on_messages_and_connections(gate):
    held = [gate.connect() for _ in range(3)]
    with pytest.raises(psycopg.OperationalError, match="has 3 connections"):
        gate.connect()
    assert gate.connect("agent").execute("SELECT 1").rowcount == 1
    [(kind, said)] = converse(gate, "agent", b"Q" + struct.pack("!I", 100_001))
    assert (kind, b"at most 100,000 bytes" in said) == (b"E", True)
    held[0].close()

    def reconnects():
        with suppress(psycopg.OperationalError):
            return gate.connect()

    eventually(reconnects)


def test_portals_and_the_unnamed_statement_outlast_the_ledgers_own_statements(gate):
    parse = framed(b"P", b"\0SELECT generate_series(1, 3)\0\0\0")
    bind, two = framed(b"B", b"\0\0\0\0\0\0\0\0"), framed(b"E", b"\0\0\0\0\2")
    traffic = parse + bind + two + framed(b"H") + two + SYNC + bind + two + SYNC + GOODBYE
    assert kinds(converse(gate, "agent", traffic)) == b"12DDsDCZ2DDsZ"
    assert kinds(converse(gate, "trusted", b"".join(AN_EXTENDED_QUERY))) == b"1tn2C3ZGCZ"
    assert len(gate.actions()) == 2


def test_the_parser_reads_or_refuses_any_bytes():
    dice, outcomes = random.Random(0), set()
    for _ in range(20_000):
        whole = dice.choice(AN_EXTENDED_QUERY)
        kind = whole[0] if dice.random() < 0.9 else dice.randrange(256)
        try:
            outcomes.add(type(protocol.message_from(kind, damaged(dice, whole[5:]))).__name__)
        except (SessionEnded, ClientGone) as refusal:
            outcomes.add(type(refusal).__name__)
    assert outcomes >= {"Query", "Parse", "Bind", "Execute", "SessionEnded"}


def test_damaged_traffic_ends_at_most_its_own_connection_and_commits_nothing(gate, caplog):
    dice, bystander, before = random.Random(1), gate.connect(), gate.db.dump()
    for n in range(int(os.environ.get("GATEWAY_FUZZ_ROUNDS", 40))):
        gate.add(who := f"fuzz{n}_")
        messages = dice.choices(AN_EXTENDED_QUERY, k=12) if n % 2 else AN_EXTENDED_QUERY
        traffic = b"".join(messages)
        answers = converse(gate, who, traffic if n % 4 == 1 else damaged(dice, traffic))
        assert not any(b"XX000" in body for _, body in answers), n
        with socket.create_connection(("127.0.0.1", gate.port)) as raw:
            raw.sendall(damaged(dice, framed(b"", b"\0\3\0\0user\0a\0\0") + framed(b"p", b"x\0")))
    assert bystander.execute("SELECT 1").fetchone() == (1,)
    assert gate.db.dump() == before
    assert [it.message for it in caplog.records if it.levelname == "ERROR"] == []


@pytest.mark.parametrize("first", ["SELECT 1", "UPDATE orders SET note = 'x' WHERE id = 1"])
def test_the_limit_on_a_statement_holds_for_a_cursor_that_runs_at_the_commit(gate, first):
    db = gate.connect()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(f"{first}; DECLARE later CURSOR WITH HOLD FOR SELECT pg_sleep(20)")
    assert db.execute("SELECT note FROM orders WHERE id = 1").fetchone() == ("one",)
