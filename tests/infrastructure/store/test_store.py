"""What every engine must do."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from threading import Barrier

import pytest

from safety_ledger.application.ports.store import EventFilter, RunFilter, VersionConflict, Window
from safety_ledger.domain.aggregate import Stamp
from safety_ledger.domain.errors import ContentsUnavailable, InvalidState, StoreUnavailable
from safety_ledger.domain.run import Run, Selection
from support.processes import eventually
from support.tampering import REFUSED, RawStore

NOW = Stamp("agent", datetime(2030, 1, 1, tzinfo=UTC))


def new_run(id):
    run = Run(id)
    run.open(NOW, "agent")
    return run


def positions(store):
    return [it.position for it in store.views.events(EventFilter(), Window())]


@pytest.mark.parametrize("id", ["plain", "it's ? 100% $1 \\", "日本語 🙂"])
def test_what_is_saved_loads_on_another_server(store, opened, store_url, id):
    contents = store.journal.contents(id)
    ref = contents.note({"text": "nul \0 and \ud800"})
    store.save(run := new_run(id), contents=contents)
    other = opened(store_url)
    assert other.load(Run, id) == run
    assert other.load_many(Run, ["absent", id]) == [run]
    assert other.journal.read(ref) == {"text": "nul \0 and \ud800"}


def test_a_save_that_is_outrun_writes_nothing_and_leaves_no_gap(store):
    store.save(new_run("taken"))
    contents = store.journal.contents("free")
    ref = contents.note("words")
    with pytest.raises(VersionConflict):
        store.save(new_run("free"), new_run("taken"), contents=contents)
    with pytest.raises(ContentsUnavailable):
        store.journal.read(ref)
    store.save(new_run("free"))
    assert positions(store) == [1, 2]


def test_a_guard_sees_every_earlier_commit_of_every_server(opened, store_url):
    servers = [opened(store_url) for _ in range(3)]

    def take_one_of_ten(number):
        store = servers[number % 3]

        def guard():
            if len(store.views.runs(RunFilter(), Window())) >= 10:
                raise InvalidState("There are ten.")

        with suppress(InvalidState):
            store.save(new_run(f"run-{number}"), guard=guard)

    with ThreadPoolExecutor(9) as pool:
        list(pool.map(take_one_of_ten, range(45)))
    assert positions(servers[0]) == list(range(1, 11))


def test_what_was_written_along_with_it_goes_with_a_failed_save(store):
    refs = []

    def write():
        refs.append(store.journal.keep_note("run", "words"))
        raise InvalidState("No.")

    with pytest.raises(InvalidState):
        store.save(new_run("run"), along_with=write)
    with pytest.raises(ContentsUnavailable):
        store.journal.read(refs[0])


def test_servers_can_start_at_the_same_moment(opened, store_url):
    together = Barrier(6)

    def start(number):
        together.wait()
        opened(store_url).save(new_run(f"run-{number}"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(6)))
    assert positions(opened(store_url)) == [1, 2, 3, 4, 5, 6]


def test_values_mean_the_same_on_every_engine(store):
    db = store.db
    db.define("CREATE TABLE things (name TEXT, n INTEGER, x REAL, raw BLOB);")
    rows = [(f"{'aB'[n % 2]}\t\\N{n}", 2**40, 0.1, bytes([0, n])) for n in range(100)]
    db.execute_many("INSERT INTO things VALUES (?, ?, ?, ?)", [*rows, ("?", True, None, None)])
    assert db.execute("SELECT * FROM things WHERE name <> '?' ORDER BY name") == sorted(rows)
    [(total,)] = db.execute("SELECT sum(n) FROM things")
    assert (type(total), total) == (int, 100 * 2**40 + 1)


def test_rows_for_one_statement_may_come_from_another(store):
    store.db.define("CREATE TABLE numbers (n BIGINT);")
    rows = (store.db.execute("SELECT ? + 1", (n,))[0] for n in range(50))
    store.db.execute_many("INSERT INTO numbers VALUES (?)", rows)
    assert store.db.execute("SELECT count(*), max(n) FROM numbers") == [(50, 50)]


def test_the_log_and_its_checkpoints_refuse_every_change(world, store_url):
    world.admin.checkpoint()
    raw = RawStore(world)
    before = raw.dump()
    for table, column in (("events", "topic"), ("checkpoints", "note")):
        other = "TRUNCATE {0}" if store_url else "REPLACE INTO {0} SELECT * FROM {0}"
        for statement in ("UPDATE {0} SET {1} = 'x'", "DELETE FROM {0}", other):
            with pytest.raises(REFUSED, match="append-only"):
                raw.run(statement.format(table, column))
    assert raw.dump() == before


def test_a_later_format_is_not_opened(store, opened, store_url):
    with store.db.transaction():
        store.db.execute("UPDATE meta SET value = '99' WHERE name = 'format_version'")
    with pytest.raises(StoreUnavailable, match=r"format 99.*Upgrade"):
        opened(store_url)


def test_an_attempt_is_live_until_it_ends_or_its_server_closes(store, opened, store_url):
    other = opened(store_url)
    with store.leases.attempt() as ended:
        assert store.leases.is_live(ended)
    assert not store.leases.is_live(ended)
    with other.leases.attempt() as attempt:
        assert store.leases.is_live(attempt)
        other.close()
        assert not store.leases.is_live(attempt)
    assert not store.leases.is_live(f"{'f' * 32}.1")


_WORKER = """
import pathlib, sys
from safety_ledger.infrastructure.store.factory import open_store
with open_store(pathlib.Path(sys.argv[1]), sys.argv[2]).leases.attempt() as attempt:
    print(attempt, flush=True)
    input()
"""


def test_an_attempt_dies_with_its_process(store, store_url, tmp_path):
    command = [sys.executable, "-c", _WORKER, tmp_path, store_url or ""]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        attempt = worker.stdout.readline().decode().strip()
        assert store.leases.is_live(attempt)
        worker.kill()
    eventually(lambda: not store.leases.is_live(attempt))


@pytest.mark.parametrize("words", ["plain", "half a pair: \ud800"])
def test_a_model_inside_a_note_is_kept_as_its_fields(store, words):
    ref = store.journal.keep_note("run", {"detail": words, "request": Selection(since=NOW.at)})
    fields = {
        "only": None,
        "after": None,
        "unattended_only": False,
        "until": None,
        "resource": None,
    }
    since = {"since": "2030-01-01T00:00:00Z"}
    assert store.journal.read(ref) == {"detail": words, "request": fields | since}
