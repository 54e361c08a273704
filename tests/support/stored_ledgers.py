"""The ledgers that releases wrote, unpacked and opened as on the day that they were written."""

import json
import tarfile
from datetime import datetime
from pathlib import Path

from .folder_oracle import Folder
from .sqlite_oracle import SqliteFile
from .world import World

FOLDER = Path(__file__).parents[1] / "compatibility" / "ledgers"
ARCHIVES = sorted(FOLDER.glob("*.tar.xz"))
DATA = "SAMPLE_DATA"
"""The variable by which their resources' URLs name the folder that holds the data."""


def since_the_first(archives):
    """Those that hold transactions, schema changes and recorded changes."""
    return [it for it in archives if not it.name.startswith("0.1.0")]


class StoredLedger(World):
    def __init__(self, archive, into, monkeypatch):
        with tarfile.open(archive) as packed:
            packed.extractall(into, filter="tar")
        self.data, self.facts = into / "data", json.loads((into / "facts.json").read_text())
        self.now = datetime.fromisoformat(self.facts["written_at"])
        monkeypatch.setenv(DATA, str(self.data))
        super().__init__(into / "home", clock=lambda: self.now, tokens=self.facts["tokens"])
        # A folder is known by its place and inode, so its copy is added again, as after a restore.
        self.admin.add_resource("files", f"file://{self.data}/files", replace=True)
        self.files = Folder(self.data / "files")

    def database(self, name):
        return SqliteFile(self.data / f"{name}.db")


def as_then(now, then):
    """Today's answer, less the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(now[name], then[name]) for name in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def assert_answers_as_it_did(stored):
    for path, then in stored.facts["answers"].items():
        assert as_then(stored.http("admin").get(path).json(), then) == then, path


def assert_verifies(stored):
    report = stored.admin.verify(checkpoints=[stored.facts["checkpoint"]], key=stored.facts["key"])
    assert (report.ok, report.findings) == (True, [])
    assert report.signed_events >= stored.facts["events"]
    return report
