import pytest

from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.migrations import Migrations
from safety_ledger.infrastructure.resources.common import attempts as module
from safety_ledger.infrastructure.resources.common.attempts import Attempts
from support.faults import killed_at
from support.resource_contract import config_for


def test_an_intent_that_a_newer_release_wrote_is_left_alone(tmp_path):
    settled = []
    attempts = Attempts(config_for("file:///unused", tmp_path), lambda *it: settled.append(it))
    attempts.install()
    assert (attempts.folder / "version").read_text() == "1"
    attempts.intend("one", "in a shape to come")
    (attempts.folder / "version").write_text("2")
    with pytest.raises(ResourceUnavailable, match="format 2"):
        attempts.catch_up()
    assert settled == []


def test_a_migration_runs_until_it_is_recorded_and_never_again(tmp_path, monkeypatch):
    attempts = Attempts(config_for("file:///unused", tmp_path))
    attempts.install()
    with attempts.turn("one"):
        marker = attempts.commit("one", "receipt")

    def step(folder):
        with (folder / "runs").open("a") as runs:
            runs.write("x")

    later = Migrations([*module.MIGRATIONS.steps, step])
    monkeypatch.setattr(module, "MIGRATIONS", later)
    assert killed_at(1, [(Attempts, "_write")], lambda: attempts.outcome("one"))

    assert [attempts.outcome("one") for _ in range(2)] == [marker, marker]
    assert (attempts.folder / "runs").read_text() == "xx"
    assert (attempts.folder / "version").read_text() == str(later.latest)
