"""Writes ledgers/VERSION.tar.xz: a ledger with every type of event, its data, and what it said.

    python tests/compatibility/write_ledger.py

Run it once for a release. A released version's archive is never written again.
"""

import json
import os
import sys
import tarfile
from contextlib import closing
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from compatibility.story import Story

from safety_ledger.domain.aggregate import EVENT_TYPES
from support.gemini_server import GeminiServer
from support.served import clean_environment
from support.stored_ledgers import DATA, FOLDER


def write(scratch):
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - clean_environment().keys():
            patch.delenv(name)
        patch.setenv(DATA, str(scratch / "data"))
        with GeminiServer(patch) as model, closing(Story(scratch, model)) as story:
            story.tell()
            if missing := EVENT_TYPES.keys() - set(story.event_types()):
                sys.exit(f"The story never records {sorted(missing)}. Add a scene that does.")
            facts = facts_of(story)
    (scratch / "facts.json").write_text(json.dumps(facts))
    archive = FOLDER / f"{version('safety-ledger')}.tar.xz"
    with tarfile.open(archive, "w:xz") as packed:
        for name in ("facts.json", "home", "data"):
            packed.add(scratch / name, name, filter=without_owner)
    print(f"Wrote {archive}, of {archive.stat().st_size:,} bytes.")


def facts_of(story):
    checkpoint, admin = story.admin.checkpoint(), story.admin
    lists = ["actions", "runs", "principals", "resources", "freezes", "triggers", "drills"]
    paths = [f"/v1/{name}?limit=1000" for name in (*lists, "audit/totals")]
    paths += [f"/v1/audit/events?limit=1000&until={story.now + timedelta(minutes=1):%FT%TZ}"]
    paths += [f"/v1/actions/{it.id}/changes" for it in admin.actions(status="executed")]
    paths += [f"/v1/progress/{it}" for it in ("planned", "coordinated")]
    paths += ["/v1/audit/blame?resource=crm&collection=contacts&key=1"]
    return {
        "written_at": (story.now + timedelta(minutes=2)).isoformat(),
        "events": checkpoint.size,
        "tokens": story.tokens,
        "key": admin.public_key(),
        "checkpoint": checkpoint.note,
        "first_files": story.first_files,
        "answers": {
            path: story.http("admin").get(path).raise_for_status().json() for path in paths
        },
    }


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with TemporaryDirectory(prefix="safety-ledger-") as folder:
        write(Path(folder))
