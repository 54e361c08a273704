import pytest

from safety_ledger.domain.errors import ResourceUnavailable
from safety_ledger.infrastructure.resources.attempts import Attempts
from support.resource_contract import site_for


def test_an_intent_that_a_newer_release_wrote_is_left_alone(tmp_path):
    settled = []
    attempts = Attempts(site_for("file:///unused", tmp_path), lambda *it: settled.append(it))
    attempts.install()
    assert (attempts.folder / "version").read_text() == "1"
    attempts.intend("one", "in a shape to come")
    (attempts.folder / "version").write_text("2")
    with pytest.raises(ResourceUnavailable, match="version 2"):
        attempts.catch_up()
    assert settled == []
