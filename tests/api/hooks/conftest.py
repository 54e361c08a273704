import pytest

from support.folder_oracle import Folder
from support.hooks import Session

PROJECT = {
    ".env": "KEY=secret\n",
    ".gitignore": ".env\nnode_modules\n",
    "README.md": "A project.\n",
    "src/app.py": "print('hello')\n",
    "src/empty": None,
    "node_modules/left/index.js": "module.exports = 1\n",
}


@pytest.fixture
def folder(world, tmp_path, monkeypatch):
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    folder = Folder(tmp_path / "project", PROJECT)
    world.admin.add_resource("project", folder.url)
    return folder


@pytest.fixture
def session(folder):
    return Session(folder)


@pytest.fixture
def undone(world):
    def undone(run="session", **how):
        report = world.roll_back(run, **how)
        assert (report.status, report.conflicts) == ("rolled_back", [])
        assert [it.verification for it in report.actions if not it.verified] == []
        return report

    return undone
