"""The tiers of recovery, and purge."""

import zipfile
from datetime import timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.domain import errors
from support.folder_oracle import Folder
from support.world import ALL

SECRET = "the-private-words"


@pytest.fixture
def clock():
    with freeze_time() as clock:
        yield clock


@pytest.fixture
def restored(world, shop, tmp_path, clock):
    """After a run on a database and a folder. Returns whether both are as they were before it."""
    folder = Folder(tmp_path / "files", {f"{SECRET}.txt": SECRET * 50})
    world.admin.add_resource("files", folder.url)
    shop.write(f"UPDATE customers SET name = '{SECRET}'")
    before = shop.dump(), folder.dump()
    world.do(f"DELETE FROM customers WHERE name = '{SECRET}'", reason=SECRET)
    world.approve(
        world.agent.propose("files", "delete", {"paths": [f"{SECRET}.txt"]}, run_id="run")
    )
    return lambda: (shop.dump(), folder.dump()) == before


def age(world, clock, **span):
    clock.tick(timedelta(**span))
    world.ledger.retention.age()
    return world.agent.get_run("run")


def sql(world, statement, *parameters):
    db = world.ledger.store.db
    with db.transaction():
        return db.execute(statement, parameters)


def in_journal(world):
    return sql(world, "SELECT count(*) FROM journal WHERE run_id = 'run'")[0][0]


def files(world, folder):
    return sorted((world.home / folder).glob("*"))


@pytest.mark.parametrize(("minutes", "allowed"), [(14.9, True), (15.1, False)])
def test_an_agent_has_fifteen_minutes_to_undo_its_own_work(world, shop, clock, minutes, allowed):
    free = world.principal(
        "free", grants=[{"resource": "db", "permissions": ALL}], stage="autonomous"
    )
    free.propose("db", "update", {"table": "customers", "ids": [3], "set": {"n": 9}}, run_id="own")
    clock.tick(timedelta(minutes=minutes))
    if not allowed:
        with pytest.raises(errors.Forbidden, match="15 minutes"):
            free.rollback("own")
    assert (free if allowed else world.reviewer).rollback("own").restored_count == 1


def test_after_thirty_days_it_rolls_back_from_the_archive(world, restored, clock):
    until = world.agent.get_run("run").opened_at + timedelta(days=90)
    assert (age(world, clock, days=29).tier, bool(in_journal(world))) == ("journal", True)

    run = age(world, clock, days=1)

    assert (run.tier, run.undoable_until, in_journal(world), files(world, "vault")) == (
        "archive",
        until,
        0,
        [],
    )
    assert {path.suffix for path in files(world, "archive")} == {".zip", ".gz"}
    assert next(world.agent.actions()).reason == SECRET
    assert (world.roll_back().status, restored()) == ("rolled_back", True)


@pytest.mark.parametrize("damage", ["UPDATE journal SET body = salt", "DELETE FROM journal"])
def test_a_damaged_journal_falls_through_to_the_archive(world, restored, clock, damage):
    age(world, clock, minutes=15)
    sql(world, f"{damage} WHERE run_id = 'run'")
    for path in files(world, "vault"):
        path.write_text("damaged")
    assert (world.roll_back().status, restored()) == ("rolled_back", True)


def test_a_damaged_copy_is_made_again_before_the_journal_lets_go(world, restored, clock):
    age(world, clock, minutes=15)
    for path in files(world, "archive"):
        path.write_text("damaged")
    assert age(world, clock, days=30).tier == "archive"
    assert (world.roll_back().status, restored()) == ("rolled_back", True)


@pytest.mark.parametrize("suffix", [".zip", ".gz"])
def test_with_no_intact_copy_nothing_is_changed(world, shop, restored, clock, suffix):
    age(world, clock, days=30)
    [path] = [path for path in files(world, "archive") if path.suffix == suffix]
    if suffix == ".zip":  # A well-formed archive with the wrong contents.
        names = zipfile.ZipFile(path).namelist()
        with zipfile.ZipFile(path, "w") as altered:
            for name in names:
                altered.writestr(name, "x" * 40)
    else:
        path.write_text("damaged")
    assert (world.roll_back().status, shop.rows("SELECT * FROM customers")) == ("conflict", [])


def test_after_ninety_days_the_contents_go_and_rollback_says_so(world, restored, clock):
    assert age(world, clock, days=89).tier == "archive"
    run = age(world, clock, days=1)
    assert (run.status, run.tier, run.undoable_until) == ("expired", "removed", None)
    assert (in_journal(world), files(world, "archive"), files(world, "vault")) == (0, [], [])
    report = world.roll_back()
    assert (report.status, ["expired" in it.reason for it in report.conflicts]) == (
        "conflict",
        [True, True],
    )


def test_each_period_is_a_setting_and_counts_from_the_last_action(world, restored, clock, tmp_path):
    world.restart(
        f"[recovery]\njournal_days = 1\narchive_days = 3\narchive_folder = '{tmp_path}/cold'"
    )
    assert (age(world, clock, days=2).tier, any((tmp_path / "cold").iterdir())) == ("archive", True)
    world.do("INSERT INTO other VALUES (1, 'later')")
    assert age(world, clock, days=2).tier == "archive"
    assert (world.roll_back().status, restored()) == ("rolled_back", True)
    assert age(world, clock, days=1).tier == "removed"


def test_purge_removes_the_contents_from_everywhere_and_leaves_the_trail(world, restored, clock):
    waiting = world.propose(f"INSERT INTO other VALUES (1, '{SECRET}')")
    with pytest.raises(errors.InvalidOperation):
        world.propose(f'DELETE FROM "{SECRET}"')
    age(world, clock, minutes=15)
    trail = world.event_types(run_id="run")
    with pytest.raises(errors.Forbidden):
        world.reviewer.purge("run")

    world.admin.purge("run")

    assert (in_journal(world), files(world, "archive"), files(world, "vault")) == (0, [], [])
    assert not any(
        SECRET.encode() in bytes(body) for (body,) in sql(world, "SELECT body FROM journal")
    )
    world.close()
    assert [
        p for p in world.home.rglob("*") if p.is_file() and SECRET.encode() in p.read_bytes()
    ] == []
    world.restart()
    assert world.event_types(run_id="run")[: len(trail)] == trail
    actions = list(world.agent.actions(run_id="run"))
    assert [(it.status, it.params, it.reason) for it in actions] == [
        (status, None, None) for status in ("executed", "executed", "cancelled")
    ]
    assert actions[0].result.affected_count == 6
    with pytest.raises(errors.ContentsUnavailable):
        list(world.agent.changes(waiting.id))
    with pytest.raises(errors.InvalidState, match="purged"):
        world.propose("DELETE FROM other")
    assert "purged by admin" in world.roll_back().conflicts[0].reason


def test_purge_spares_file_contents_that_another_run_needs(world, restored, tmp_path):
    twin = tmp_path / "files" / "twin"
    twin.write_text(SECRET * 50)
    world.approve(world.agent.propose("files", "delete", {"paths": ["twin"]}, run_id="other"))
    world.admin.purge("run")
    assert (world.roll_back("other").status, twin.read_text()) == ("rolled_back", SECRET * 50)


@pytest.mark.parametrize("how", ["purge", "expiry"])
def test_a_refused_proposals_words_go_too(world, shop, clock, how):
    with pytest.raises(errors.InvalidOperation):
        world.propose(f'DELETE FROM "{SECRET}"', run="never-opened")
    if how == "purge":
        world.admin.purge("never-opened")
    else:
        clock.tick(timedelta(days=90))
        world.ledger.retention.expire()
    assert not any(
        SECRET.encode() in bytes(body) for (body,) in sql(world, "SELECT body FROM journal")
    )
    with pytest.raises(errors.NotFound):
        world.admin.purge("never-opened")
