import json
from collections import defaultdict

import pytest

from support.folder_oracle import Folder
from support.gemini_server import GeminiServer, Reply, answer
from support.world import ALL, World

SETTINGS = "[gemini]\nsecond_opinion = false\n"


class ScriptedModel:
    """Answers each question by the shape that it asks for, through the real SDK."""

    def __init__(self, server):
        self.server, self.replies, self.asked = server, {}, defaultdict(list)
        server.reply = self._reply

    def says(self, **replies):
        """For each shape: a value, text, a `Reply`, or a function from the document to one."""
        self.replies.update(replies)

    def plans(self, operation, *more, **params):
        self.says(Operations={"operations": [{"operation": operation, "params": params}, *more]})

    def _reply(self, asked):
        shape = asked.body["generationConfig"]["responseJsonSchema"]["title"]
        self.asked[shape].append(document := json.loads(asked.question))
        reply = self.replies[shape]
        reply = reply(document) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else answer(reply)


@pytest.fixture
def model(monkeypatch):
    with GeminiServer(monkeypatch) as server:
        yield ScriptedModel(server)


@pytest.fixture
def world(tmp_path, store_url):
    world = World(tmp_path / "home", store_url, SETTINGS)
    yield world
    world.close()


@pytest.fixture
def autonomous(world):
    """An agent whose harmless actions run with nobody looking."""
    grants = [{"resource": "*", "permissions": ALL}]
    return world.principal("autonomous", grants=grants, stage="autonomous")


@pytest.fixture
def folder(world, tmp_path):
    def folder(contents):
        made = Folder(tmp_path / "files", contents)
        world.admin.add_resource("files", made.url)
        return made

    return folder


@pytest.fixture
def tick(world):
    """What a server does each second."""

    def tick():
        for job in world.ledger.periodic_jobs:
            if job.__name__.startswith("advance_"):
                job()

    return tick


@pytest.fixture
def submit(world, tick):
    """Approves each action of a run as it is proposed, and gives the run's progress."""

    def submit(run_id):
        while waiting := list(world.admin.actions(run_id=run_id, status=["pending", "blocked"])):
            assert world.approve(waiting[0]).status == "executed"
            tick()
        return world.admin.progress(run_id)

    return submit
