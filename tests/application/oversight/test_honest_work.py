"""Oversight stops what it is meant to, and no more."""

from datetime import UTC, datetime, timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.domain import errors
from support.folder_oracle import Folder
from support.world import ALL


@pytest.fixture
def folder(world, tmp_path):
    folder = Folder(tmp_path / "files", {f"f{n}": "text" for n in range(30)} | {"sub/a": "a"})
    folder.age()
    world.admin.add_resource("files", folder.url)
    return folder


@pytest.fixture
def bot(world):
    return world.principal(
        "bot", grants=[{"resource": "*", "permissions": ALL}], stage="autonomous"
    )


def delete(bot, n, run):
    return bot.propose("files", "delete", {"paths": [f"f{n}"]}, run_id=run)


def test_a_runaway_is_undone_past_its_own_writes_and_no_further_back(world, folder, bot):
    with freeze_time() as clock:
        for n in range(3):
            assert delete(bot, n, "nightly").status == "executed"
            clock.tick(timedelta(days=2))
        before = folder.texts()
        delete(bot, 3, "nightly")
        bot.propose("files", "write", {"path": "f3", "content": "new"}, run_id="other")
        with pytest.raises(errors.Frozen):
            [delete(bot, n, "nightly") for n in range(4, 30)]
    assert folder.texts() == before


def test_a_target_that_a_person_removed_first_is_not_the_agents_error(world, folder, bot):
    for n in range(3):
        action = bot.propose("files", "delete", {"paths": [f"f{n}"]}, confidence=0.1)
        (folder / f"f{n}").unlink()
        assert world.approve(action).error.code == "STALE_PREVIEW"
    assert bot.me().stage == "autonomous"


def test_ending_a_freeze_leaves_a_scheduled_one(world):
    later = world.admin.freeze("Release", starts_at=datetime.now(UTC) + timedelta(days=2))
    world.admin.freeze("Incident")
    assert [it.id for it in world.admin.unfreeze("Over")] == [later.id]
    assert world.admin.unfreeze("Called off") == []


def test_no_folder_is_guarded_under_two_names(world, folder):
    with pytest.raises(errors.InvalidRequest, match="already guarded"):
        world.admin.add_resource("inner", f"{folder.url}/sub")


def test_nothing_is_restored_into_another_folder_at_the_same_path(world, folder, bot, tmp_path):
    delete(bot, 0, "run")
    (tmp_path / "files").rename(tmp_path / "real")
    (tmp_path / "files").mkdir()
    with pytest.raises(errors.ResourceUnavailable, match="not the folder that was added"):
        world.roll_back()
    world.admin.add_resource("files", folder.url, replace=True)
    assert (world.roll_back().status, folder.texts()) == ("rolled_back", {"f0": "text"})


def test_a_lapsed_grant_blocks_and_costs_no_stage(world, folder):
    lapsed = {"resource": "files", "permissions": ["delete"], "expires_at": "2020-01-01T00:00:00Z"}
    bot = world.principal(
        "late", grants=[lapsed, {"resource": "files", "permissions": ["write"]}], stage="autonomous"
    )
    assert (delete(bot, 0, "run").status, bot.me().stage) == ("blocked", "autonomous")
