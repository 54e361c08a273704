"""The store is an `eventsourcing` application: the library's own calls work on it."""

from contextlib import closing
from datetime import UTC, datetime

from safety_ledger.domain.aggregate import Stamp, folded
from safety_ledger.domain.run import Run
from safety_ledger.infrastructure.store.factory import open_store

NOW = Stamp("agent", datetime(2030, 1, 1, tzinfo=UTC))


def purged_run(store):
    (run := Run("a")).open(NOW, "agent")
    run.remove_contents(NOW, "purged")
    store.save(run)
    return run


def test_the_repository_gives_any_version(store):
    run = purged_run(store)
    get, replay = store.app.repository.get, lambda _, events: folded(events)
    assert get("run:a", projector_func=replay) == run
    assert get("run:a", version=1, projector_func=replay).status == "open"


def test_the_notification_log_has_each_event_with_its_run(store):
    purged_run(store)
    found = [(it.id, it.topic, it.run_id) for it in store.app.notification_log.select(1, 10)]
    assert found == [(1, "run.opened", "a"), (2, "run.contents_removed", "a")]
    assert [it.position for it in store.log.events_between(0, 2, ["run.contents_removed"])] == [2]


def test_the_librarys_environment_variables_change_nothing(opened, store_url, monkeypatch):
    monkeypatch.setenv("PERSISTENCE_MODULE", "another.programs.module")
    monkeypatch.setenv("AGGREGATE_CACHE_MAXSIZE", "not a number")
    assert purged_run(opened(store_url)) == opened(store_url).load(Run, "a")


def test_followers_read_an_event_that_an_edit_left_as_text(tmp_path):
    with closing(open_store(tmp_path, None)) as store:
        purged_run(store)
        before = store.log.events_between(0, 2)
        with store.db.transaction():
            triggers = "SELECT name FROM sqlite_schema WHERE type = 'trigger'"
            for (name,) in store.db.execute(triggers):
                store.db.execute(f"DROP TRIGGER {name}")
            store.db.execute("UPDATE events SET state = CAST(state AS TEXT)")
        assert store.log.events_between(0, 2) == before
