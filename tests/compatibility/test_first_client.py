import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import forked_server
from support.releases import unpack_first_release
from support.served import NOTES
from support.sqlite_oracle import SqliteFile


@pytest.mark.extended
def test_every_call_of_the_first_releases_client_works_against_this_server(world, tmp_path):
    db, program = (
        SqliteFile(tmp_path / "notes.db", NOTES),
        Path(__file__).with_name("first_client.py"),
    )
    (release := tmp_path / "release").mkdir()
    env = unpack_first_release(release)
    with forked_server(world.environment()) as url:
        command = [sys.executable, program, url, world.tokens["admin"], db.url]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [], "These were not called."
