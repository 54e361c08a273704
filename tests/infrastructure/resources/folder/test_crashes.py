import errno
import itertools
import os
import resource
import shutil
from contextlib import suppress

import pytest

from safety_ledger.application.ports.resource import InDoubt, UndoConflict
from safety_ledger.application.settings import Limits
from safety_ledger.domain.errors import LedgerError, ResourceUnavailable, StalePreview
from safety_ledger.infrastructure.resources.folder import renames
from safety_ledger.infrastructure.resources.folder.kind import FolderKind
from safety_ledger.infrastructure.resources.folder.steps import Step
from support.direct import Direct
from support.faults import at_step, killed_at, left_in
from support.folder_oracle import Folder
from support.processes import killed

pytestmark = pytest.mark.extended

TREE = {"private.txt": "one", "docs/b": "two", "docs/deep/c": "three", "keep/d": "four"}
OPERATIONS = {
    "delete": ("delete", {"paths": ["private.txt", "docs"]}),
    "overwrite": ("write", {"path": "private.txt", "content": "new"}),
    "create": ("write", {"path": "new/private.txt", "content": "new"}),
    "move": ("move", {"source": "docs", "destination": "new/private"}),
}
WRITES = [(os, name) for name in ("fsync", "mkdir", "rename", "rmdir", "unlink")]
WRITES.append((renames, "_atomically"))
COMMIT = "infrastructure.resources.common.attempts.Attempts.commit"
TAKE = "infrastructure.resources.folder.steps.Step.take"


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """What a killed process wrote is there all the same. Each call is still a step to break at."""
    monkeypatch.setattr(os, "fsync", os.fstat)


class StatementRunner:
    """One operation, or its undo, ready to be broken."""

    def __init__(self, place, what, undoing=False):
        self.folder = Folder(place / "root", TREE)
        self.direct = Direct(FolderKind(), self.folder.url, place / "home")
        name, params = OPERATIONS[what]
        self.work = self.direct.approved(name, "it", **params)
        if undoing:
            effect = self.direct.do(name, **params)
            self.work = lambda: self.direct.undo(effect, "it")
        self.before = self.folder.dump()

    def contents(self):
        return self.folder.names(), self.folder.texts()

    def settled(self, complete):
        """Whether it took effect, after checking that it did so wholly or not at all."""
        marker = self.direct.resource.outcome("it")
        if marker:
            assert self.contents() == complete
        else:
            assert self.folder.dump() == self.before
        assert "private" not in left_in(self.direct.home)
        return marker is not None


def completed(place, what, undoing):
    runner = StatementRunner(place / "whole", what, undoing)
    runner.work()
    return runner.contents()


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("undoing", [False, True])
@pytest.mark.parametrize("what", [*OPERATIONS, "overwrite with plain renames"])
def test_a_kill_at_any_write_leaves_all_or_nothing(tmp_path, monkeypatch, what, undoing):
    if what not in OPERATIONS:
        what = "overwrite"
        monkeypatch.setattr(renames, "_renameat2", None)
    complete, outcomes = completed(tmp_path, what, undoing), set()
    for step in itertools.count(1):
        runner = StatementRunner(tmp_path / str(step), what, undoing)
        if not killed_at(step, WRITES, runner.work):
            break
        outcomes.add(runner.settled(complete))
    assert outcomes == {False, True}


@pytest.mark.parametrize("what", OPERATIONS)
def test_a_kill_at_any_write_of_the_recovery_is_recovered_too(tmp_path, what):
    for step in itertools.count(1):
        runner = StatementRunner(tmp_path / str(step), what)
        assert killed_at(1, [(runner.direct, "_keep")], runner.work)
        assert runner.folder.dump() != runner.before
        if not killed_at(step, WRITES, lambda runner=runner: runner.direct.resource.outcome("it")):
            break
        assert not runner.settled(None)
    assert step > 3


@pytest.mark.parametrize("undoing", [False, True])
@pytest.mark.parametrize("what", OPERATIONS)
def test_a_full_disk_at_any_write_leaves_all_or_nothing(tmp_path, what, undoing):
    complete = completed(tmp_path, what, undoing)
    for step in itertools.count(1):
        runner, refused = StatementRunner(tmp_path / str(step), what, undoing), False
        with at_step(step, WRITES, disk_full) as reached, suppress(InDoubt):
            try:
                runner.work()
            except LedgerError:
                refused = True
        if not reached:
            break
        assert not refused or runner.folder.dump() == runner.before
        assert runner.settled(complete) != refused
    assert step > 10


def test_a_file_that_no_longer_fits_stops_the_whole_undo(tmp_path):
    folder = Folder(tmp_path / "root", {"docs/a": "a", "docs/big": "x" * 200_000, "docs/z": "z"})
    direct, before = Direct(FolderKind(), folder.url, tmp_path / "home"), folder.dump()
    effect = direct.do("delete", glob="docs/*")

    def undo_with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        with pytest.raises(ResourceUnavailable, match="File too large"):
            direct.undo(effect)

    assert not killed_at(0, [], undo_with_little_room)
    assert folder.names() == ["docs"]
    direct.undo(effect)
    assert folder.dump() == before


@pytest.mark.parametrize(
    ("what", "path"),
    [
        ("delete", "docs/deep/theirs"),
        ("delete", "docs/b"),
        ("overwrite", "private.txt"),
        ("create", "new"),
        ("move", "docs/b"),
    ],
)
@pytest.mark.parametrize("undoing", [False, True])
def test_work_done_just_before_the_switch_is_not_lost(tmp_path, what, path, undoing):
    runner = StatementRunner(tmp_path, what, undoing)
    path = "new/theirs" if undoing and what == "create" else path
    others = runner.folder.texts()
    with (
        at_step(1, [(Step, "take")], lambda: runner.folder.write(path, "theirs")),
        pytest.raises(UndoConflict if undoing else StalePreview),
    ):
        runner.work()
    assert runner.folder.texts() == others | {path: "theirs"}


@pytest.mark.parametrize("what", ["delete", "overwrite"])
def test_work_done_between_a_kill_and_its_recovery_is_not_lost(tmp_path, what):
    runner = StatementRunner(tmp_path, what)
    assert killed_at(1, [(runner.direct, "_keep")], runner.work)
    runner.folder.write("private.txt", "theirs")
    assert runner.direct.resource.outcome("it") is None
    texts = runner.folder.texts()
    (recovered,) = (name for name in texts if name.startswith("private.txt.recovered-"))
    assert texts == TREE | {"private.txt": "theirs", recovered: "one"}


def test_the_next_preview_first_takes_back_what_a_kill_left(tmp_path):
    runner = StatementRunner(tmp_path, "delete")
    assert killed_at(2, [(Step, "take")], runner.work)
    assert runner.direct.preview("delete", paths=["docs"]).effect.counts[0].deleted == 4
    assert runner.folder.dump() == runner.before


def test_what_cannot_be_cleared_away_is_reported_and_holds_nothing_up(tmp_path):
    def immutable():
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    runner = StatementRunner(tmp_path, "delete")
    with at_step(1, [(os, "rmdir")], immutable):
        runner.work()
    assert "was left by an action" in runner.direct.resource.diagnose()[0]
    runner.direct.undo(runner.direct.kept)
    assert runner.folder.texts().items() >= TREE.items()


def test_recovery_waits_for_a_folder_that_is_not_mounted(tmp_path):
    runner = StatementRunner(tmp_path, "delete")
    assert killed_at(2, [(Step, "take")], runner.work)
    runner.folder.root.rename(tmp_path / "away")
    runner.folder.root.mkdir()
    with pytest.raises(InDoubt, match="Mount or put back"):
        runner.direct.resource.outcome("it")
    (tmp_path / "away").rename(runner.folder.root)
    assert not runner.settled(None)


def test_an_attempt_in_flight_is_not_voided(tmp_path):
    runner = StatementRunner(tmp_path, "delete")
    other = Direct(
        FolderKind(), runner.folder.url, runner.direct.home, limits=Limits(statement_seconds=0.02)
    )

    def ask():
        with pytest.raises(InDoubt, match="still changing"):
            other.resource.outcome("it")

    with at_step(1, [(Step, "take")], ask) as reached:
        marker = runner.work()
    assert reached
    assert other.resource.outcome("it") == marker


@pytest.mark.parametrize(("target", "status"), [(TAKE, "approved"), (COMMIT, "executed")])
def test_a_killed_execution_happens_once_and_can_be_undone(world, folder, propose, target, status):
    before, action = folder.dump(), propose("delete", paths=["a", "docs"])
    approve = f"client.approve({action.id!r}, {action.preview.digest!r})"
    killed(world.environment("admin"), approve, target, after=True)
    world.ledger.recovery.settle()
    assert world.admin.action(action.id).status == status
    assert world.admin.execute(action.id).status == "executed"
    assert folder.names() == ["b"]
    assert world.roll_back().status == "rolled_back"
    assert folder.dump() == before


def test_a_killed_rollback_is_finished(world, folder, do):
    before = folder.dump()
    do("write", path="a", content="edited")
    do("delete", paths=["a", "docs"])
    killed(world.environment("admin"), "client.rollback('run')", TAKE, after=True)
    assert world.roll_back().status == "rolled_back"
    assert folder.dump() == before


def test_a_server_without_the_markers_does_not_guess(world, folder, propose):
    action = propose("delete", paths=["a"])
    shutil.rmtree(world.home / "attempts")
    with pytest.raises(ResourceUnavailable, match="shared home"):
        world.approve(action)
    world.admin.add_resource("files", folder.url, replace=True)
    assert world.admin.execute(action.id).status == "executed"
