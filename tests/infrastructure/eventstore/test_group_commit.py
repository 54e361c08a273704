"""Saves that share a commit end as they would have, one by one."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from safety_ledger.application.ports.store import RunFilter, VersionConflict, Window
from safety_ledger.domain.aggregate import Stamp
from safety_ledger.domain.errors import ContentsUnavailable, InvalidState, StoreUnavailable
from safety_ledger.domain.run import Run
from safety_ledger.infrastructure.database.base import StoreFull
from support.processes import eventually

NOW = Stamp("agent", datetime(2030, 1, 1, tzinfo=UTC))


def opening(store, id, **options):
    run = Run(id)
    run.open(NOW, "agent")
    return lambda: store.save(run, **options)


def together(store, *saves):
    """Holds the write lock until all have queued, in this order. Returns what each raised."""
    with ThreadPoolExecutor(len(saves)) as pool, store.db.transaction():
        futures = []
        for save in saves:
            futures.append(pool.submit(save))
            eventually(lambda: len(store.commits.queue.waiting) == len(futures))
    return [it.exception() and type(it.exception()) for it in futures]


def runs(store):
    return [id for _, id in store.views.runs(RunFilter(), Window())]


def refuse():
    raise InvalidState("No.")


def test_those_that_wait_share_one_commit(store, monkeypatch):
    commits, commit = [], store.db._commit
    monkeypatch.setattr(store.db, "_commit", lambda *it: commit(*it) or commits.append(it))
    assert together(store, *(opening(store, id) for id in "abcd")) == [None] * 4
    assert runs(store) == [*"abcd"]
    assert len(commits) == 2  # One is that which held the lock.


@pytest.mark.parametrize("taken_by", ["this server", "another server", "the same group"])
def test_a_conflict_fails_no_other(store, opened, store_url, taken_by):
    first = [opening(store, "taken")] if taken_by == "the same group" else []
    if not first:
        opening(store if taken_by == "this server" else opened(store_url), "taken")()
    contents = store.journal.contents("taken")
    ref = contents.note("words")
    loser = opening(store, "taken", contents=contents)
    raised = together(store, *first, opening(store, "a"), loser, opening(store, "b"))
    assert raised == [*[None] * len(first), None, VersionConflict, None]
    assert runs(store) == ["taken", "a", "b"]
    assert store.log.size() == 3
    with pytest.raises(ContentsUnavailable):
        store.journal.read(ref)


def test_a_conflict_is_not_blamed_on_the_guard_that_comes_upon_it(store, opened, store_url):
    opening(opened(store_url), "taken")()
    reader = opening(store, "a", guard=lambda: runs(store))
    assert together(store, opening(store, "taken"), reader) == [VersionConflict, None]
    assert runs(store) == ["taken", "a"]


@pytest.mark.parametrize("how", ["guard", "along_with"])
def test_a_refusal_fails_no_other(store, how):
    refused = opening(store, "refused", **{how: refuse})
    raised = together(store, opening(store, "a"), refused, opening(store, "b"))
    assert raised == [None, InvalidState, None]
    assert runs(store) == ["a", "b"]


def test_a_guard_sees_the_saves_before_it_in_its_group(store):
    seen = []

    def look():
        seen.append((store.load(Run, "a") is not None, runs(store)))

    together(
        store, opening(store, "x", guard=look), opening(store, "a"), opening(store, "y", guard=look)
    )
    assert seen == [(False, []), (True, ["x", "a"])]


@pytest.mark.parametrize("committed", [False, True])
def test_a_commit_in_doubt_is_not_repeated_or_believed(store, monkeypatch, committed):
    commit = store.db._commit

    def lose_the_answer(connection, statements):
        if committed or not statements:
            commit(connection, statements)
        if statements:
            raise StoreUnavailable("The connection dropped.")

    with monkeypatch.context() as patch:
        patch.setattr(store.db, "_commit", lose_the_answer)
        assert together(store, opening(store, "a"), opening(store, "b")) == [StoreUnavailable] * 2
    with store.cached_reads(since_last_save=True):
        assert (store.load(Run, "a") is not None) == committed
    opening(store, "c")()
    assert runs(store) == (["a", "b", "c"] if committed else ["c"])


@pytest.mark.parametrize(
    "asks", [lambda store: store.load(Run, "theirs"), lambda store: "theirs" in runs(store)]
)
def test_after_a_long_time_alone_a_guard_still_sees_another_server(store, opened, store_url, asks):
    def not_theirs():
        if asks(store):
            refuse()

    for number in range(3):
        opening(store, f"run-{number}", guard=not_theirs)()
    opening(opened(store_url), "theirs")()
    with pytest.raises(InvalidState):
        opening(store, "a", guard=not_theirs)()
    assert runs(store)[-1] == "theirs"


def test_a_refusal_that_rests_on_old_news_does_not_stand(store, opened, store_url):
    def only_after_theirs():
        if not store.load(Run, "theirs"):
            refuse()

    opening(store, "first")()
    for _ in range(3):
        with pytest.raises(InvalidState):
            opening(store, "a", guard=only_after_theirs)()
    opening(opened(store_url), "theirs")()
    opening(store, "a", guard=only_after_theirs)()
    assert runs(store) == ["first", "theirs", "a"]


def test_a_save_that_is_interrupted_while_it_waits_is_not_made_later(store, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    with ThreadPoolExecutor(2) as pool, store.db.transaction():
        pool.submit(opening(store, "first"))
        eventually(lambda: store.commits.queue.waiting)
        monkeypatch.setattr(store.commits.queue._changed, "wait", interrupted)
        assert type(pool.submit(opening(store, "interrupted")).exception()) is KeyboardInterrupt
    opening(store, "later")()
    assert runs(store) == ["first", "later"]


def test_a_timeout_raised_into_a_commit_reaches_its_caller_as_it_is(store, monkeypatch):
    def too_slow(*arguments, commit=store.db._commit):
        commit(*arguments)
        raise TimeoutError

    monkeypatch.setattr(store.db, "_commit", too_slow)
    with pytest.raises(TimeoutError):
        opening(store, "a")()
    assert runs(store) == ["a"]


def test_a_save_that_there_is_no_room_for_fails_no_other(opened):
    store = opened(None)
    with store.db.transaction():
        [(pages,)] = store.db.execute("PRAGMA page_count")
        store.db.execute(f"PRAGMA max_page_count = {pages + 20}")
    for size in (200_000, 2_000_000):
        (contents := store.journal.contents("big")).note("x" * size)
        saves = opening(store, "big", contents=contents), opening(store, f"after-{size}")
        assert together(store, *saves) == [StoreFull, None]
