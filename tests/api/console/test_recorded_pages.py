"""A recorded action never reads as approved."""

from starlette.testclient import TestClient

from safety_ledger.api.server.app import create_app
from support.folder_oracle import Folder
from support.hooks import Session


def test_its_pages_say_that_it_ran_before_anyone_looked(world, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))
    folder = Folder(tmp_path / "project", {"notes": "old words"})
    world.admin.add_resource("project", folder.url)
    Session(folder).run("echo '<b>new words' > notes")
    [action] = world.reviewer.actions()

    with TestClient(create_app(world.ledger)) as browser:
        browser.cookies["sl_session"] = world.ledger.sessions.begin(world.tokens["reviewer"])
        page, run = (browser.get(it).text for it in (f"/actions/{action.id}", "/runs/session"))
    assert ("nobody approved it" in page, "Recorded afterwards" in run) == (True, True)
    for words in ("proposed this", "Proposed", "No rule objects", "Approved", "<b>new"):
        assert words not in page + run
