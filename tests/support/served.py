"""One running server for many tests, each with agents and resources of its own."""

import os
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from safety_ledger import Client
from support.processes import eventually, forked_server
from support.sqlite_oracle import SqliteFile
from support.world import ALL, World

NOTES = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT, n INT DEFAULT 0, archived_at TEXT);
CREATE TABLE pins (id INTEGER PRIMARY KEY, note_id INT REFERENCES notes ON DELETE SET NULL);
INSERT INTO notes (id, text) VALUES (1, 'one'), (2, 'two'), (3, 'three');
INSERT INTO pins VALUES (1, 1);
"""
BUMP = {"statement": "UPDATE notes SET n = n + 1 WHERE id = 2"}
"""Running it twice shows."""

_NUMBERS = count()


class Scene:
    """`agent` needs approval for everything, and `trusted` is autonomous."""

    def __init__(self, world, url, folder):
        self.world, self.url, self._number = world, url, next(_NUMBERS)
        self.db, self.tools = f"db{self._number}", f"tools{self._number}"
        self.file = SqliteFile(folder / "notes.db", NOTES)
        world.admin.add_resource(self.db, self.file.url)
        world.admin.add_resource(self.tools, "caller://")
        grants = [{"resource": name, "permissions": ALL} for name in (self.db, self.tools)]
        world.principal(f"agent{self._number}", grants=grants)
        world.principal(f"trusted{self._number}", grants=grants, stage="autonomous")
        self.agent, self.trusted = (Client(url, self.token(it)) for it in ("agent", "trusted"))

    def token(self, who):
        return self.world.tokens.get(f"{who}{self._number}") or self.world.tokens[who]

    def environment(self, who="agent"):
        variables = {"SAFETY_LEDGER_URL": self.url, "SAFETY_LEDGER_TOKEN": self.token(who)}
        return clean_environment() | variables

    def actions(self, **filters):
        found = (self.world.admin.actions(resource=it, **filters) for it in (self.db, self.tools))
        return [action for some in found for action in some]

    def statuses(self):
        return [action.status for action in self.actions()]

    def held(self):
        return eventually(lambda: self.actions(status="pending"))[0]

    def approve(self, action=None):
        return self.world.approve(action or self.held())

    def reject(self, message=None):
        return self.world.reviewer.reject(self.held().id, message)

    def bumps(self):
        return self.file.one("SELECT n FROM notes WHERE id = 2")


@contextmanager
def approving(reviewer, **filters):
    """A person who says yes to whatever is held."""
    stop = threading.Event()

    def review():
        while not stop.wait(0.05):
            for action in reviewer.actions(status="pending", **filters):
                reviewer.approve(action.id, action.preview.digest)

    thread = threading.Thread(target=review)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def clean_environment():
    """A shared fixture is set up before the developer's own variables are cleared."""
    ours = ("SAFETY_LEDGER_", "GEMINI_", "GOOGLE_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The tests decide in their own process, so the server learns of it from the store alone."""
    world = World(tmp_path_factory.mktemp("home"), settings="[limits]\nhandler_wait_seconds = 60")
    with forked_server(clean_environment() | {"SAFETY_LEDGER_HOME": str(world.home)}) as url:
        yield world, url
    world.close()


@pytest.fixture
def scene(served, tmp_path):
    scene = Scene(*served, tmp_path)
    with scene.agent, scene.trusted:
        yield scene
