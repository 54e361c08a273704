import os
import re
import socket
import subprocess

import httpx2
import pytest

from safety_ledger.api.cli.demo import live, story
from safety_ledger.domain.errors import InvalidSettings
from support.processes import COMMAND, eventually


def test_the_story_fails_when_the_database_does_not_come_back(monkeypatch, capsys):
    rollback = story.Client.rollback
    monkeypatch.setattr(story.Client, "rollback", lambda *it: rollback(*it, dry_run=True))
    assert not story.tell()
    assert "contacts: 72 rows, DIFFERENT" in capsys.readouterr().out


def test_the_demo_tells_its_story_serves_a_lively_console_and_leaves_nothing(tmp_path):
    scratch, output = tmp_path / "scratch", tmp_path / "output"
    scratch.mkdir()
    with output.open("w") as file:
        command, env = [COMMAND, "demo", "--serve", "--port", "0"], {"TMPDIR": str(scratch)}
        process = subprocess.Popen(command, stdout=file, env=os.environ | env)
    try:
        pattern = r"(http://[\d.:]+)(/sign-in/\S+)\n"
        site, link = eventually(lambda: re.search(pattern, output.read_text()), 200).groups()
        transport = httpx2.HTTPTransport(retries=10)
        with httpx2.Client(
            base_url=site, transport=transport, follow_redirects=True, timeout=100
        ) as browser:
            queue = browser.get(link).text
            for words in ("Delete 50 contacts", "To settle", "unless it is cancelled", "alike"):
                assert words in queue
            for address in re.findall(r'href="(/actions/[^"]+)"', queue):
                assert browser.get(address).status_code == 200
            assert "Waits above" in browser.get("/agents/triage-agent").text
            assert browser.get(link).status_code == 401
    finally:
        process.terminate()
        process.wait(60)

    told = output.read_text()
    assert "5 contacts are linked to deals" in told
    assert "still has 80 contacts, and 50 are archived" in told
    assert told.count("rows, identical") == 4
    assert list(scratch.iterdir()) == []


def test_a_port_that_is_taken_is_refused_before_a_link_is_printed(capsys):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InvalidSettings, match="--port"),
    ):
        live.serve_demo(taken.getsockname()[1])
    assert capsys.readouterr().out == ""
