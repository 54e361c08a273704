"""What only the ledger on PostgreSQL meets: logins, URLs, settings and restarts."""

import traceback
from contextlib import suppress

import psycopg
import pytest

from safety_ledger.domain.errors import InvalidRequest, InvalidSettings, StoreUnavailable
from safety_ledger.infrastructure.store.leases import advisory
from support.postgres_server import PASSWORD, PostgresServer
from support.processes import eventually, free_port


@pytest.fixture
def store_url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="module")
def own_server():
    server = PostgresServer()
    yield server
    server.remove()


def run(url, sql):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(sql)
        return cursor.fetchall() if cursor.description else None


def test_it_keeps_to_its_own_schema(opened, store_url):
    run(store_url, "CREATE TABLE events (note text); CREATE TABLE meta (note text)")
    opened(store_url).check()
    elsewhere = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
    assert run(store_url, elsewhere) == [("events",), ("meta",)]


def test_a_login_that_cannot_make_a_schema_is_told_what_to_ask_for(opened, store_url, postgres):
    name = store_url.rpartition("/")[2]
    run(postgres.superuser_url(name), f"ALTER DATABASE {name} OWNER TO postgres")
    with pytest.raises(InvalidSettings, match="CREATE SCHEMA") as refused:
        opened(store_url)
    run(postgres.superuser_url(name), refused.value.detail.partition("run: ")[2])
    opened(store_url).check()


def test_a_roles_defaults_cannot_weaken_it(opened, store_url):
    run(store_url, "ALTER ROLE CURRENT_USER SET synchronous_commit = off")
    run(store_url, "ALTER ROLE CURRENT_USER SET default_transaction_isolation = serializable")
    db = opened(store_url).db
    with db.transaction():
        assert db.execute("SHOW synchronous_commit") == [("on",)]
        assert db.execute("SHOW transaction_isolation") == [("read committed",)]


def test_a_url_keeps_its_options_in_any_usual_spelling(opened, store_url):
    for scheme in ("postgres", "postgresql+psycopg", " POSTGRESQL"):
        url = store_url.replace("postgresql", scheme) + "?sslmode=disable&application_name=mine\n"
        assert opened(url).db.execute("SHOW application_name") == [("mine",)]
    with pytest.raises(StoreUnavailable, match="SSL"):
        opened(store_url + "?sslmode=require")


def test_a_database_that_cannot_hold_all_text_is_refused(opened, postgres):
    run(postgres.superuser_url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(InvalidSettings, match="LATIN1"):
        opened(postgres.superuser_url("latin"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda url: url.replace(PASSWORD, "wrong-s3cret"), "password authentication failed"),
        (lambda url: url + "_absent", "does not exist"),
        (lambda url: f"{url}?port={free_port()}", "refused"),
        (lambda url: url + "?no_such_option=1", "cannot be read"),
        (lambda url: url.replace(PASSWORD, "a@s3cret"), "percent-encoded"),
        (lambda url: url.replace(PASSWORD, "s3cret/s3cret"), "percent-encoded"),
        (lambda url: url.replace(PASSWORD, "%s3cret"), "percent-encoded"),
        (lambda url: url.replace("postgresql", "mysql"), "must start with postgresql://"),
    ],
)
def test_a_bad_url_gives_its_cause_and_never_its_password(opened, store_url, spoil, cause):
    with pytest.raises((InvalidSettings, StoreUnavailable), match=cause) as refused:
        opened(spoil(store_url))
    assert "s3cret" not in "".join(traceback.format_exception(refused.value))


def test_a_nul_in_a_name_is_a_clear_error(store):
    with pytest.raises(InvalidRequest, match="NUL"):
        store.views.run_counts("a\0b")


def test_a_swallowed_error_cannot_pass_for_a_commit(store):
    def swallow():
        with store.db.transaction(), suppress(psycopg.Error):
            store.db.execute("SELECT 1 / 0")

    with pytest.raises(StoreUnavailable, match="broke off"):
        swallow()
    assert store.journal.read(store.journal.keep_note("run", "next")) == "next"


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_loses_nothing_and_kills_no_living_attempt(opened, own_server, monkeypatch, mode):
    monkeypatch.setattr(advisory, "GRACE_SECONDS", 3_600)
    url = own_server.new_database()
    living, dying, watcher = opened(url), opened(url), opened(url)
    ref = living.journal.keep_note("run", "before")
    with living.leases.attempt() as alive, dying.leases.attempt() as dead:
        own_server.stop(mode)
        dying.close()
        for call in (watcher.check, lambda: watcher.leases.is_live(alive)):
            with pytest.raises(StoreUnavailable):
                call()
        own_server.start()
        assert living.journal.read(ref) == "before"  # At once, on connections that went stale.
        assert living.journal.read(living.journal.keep_note("run", "after")) == "after"
        assert watcher.leases.is_live(alive)
        assert watcher.leases.is_live(dead)  # Nobody can know yet.
        monkeypatch.setattr(advisory, "GRACE_SECONDS", 0)
        eventually(lambda: watcher.leases.is_live(alive))
        assert not watcher.leases.is_live(dead)


def test_a_transaction_that_a_restart_cuts_off_is_not_half_kept(opened, own_server):
    store, refs = opened(own_server.new_database()), []

    def interrupted():
        with store.db.transaction():
            refs.append(store.journal.keep_note("run", "half"))
            own_server.stop()
            own_server.start()

    with pytest.raises(StoreUnavailable):
        interrupted()
    assert store.db.execute("SELECT count(*) FROM journal") == [(0,)]
