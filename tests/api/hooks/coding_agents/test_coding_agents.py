"""Fresh copies of the three agents, with an empty environment and no network but loopback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.folder_oracle import Folder
from support.needs import need
from support.processes import COMMAND

HERE = Path(__file__).parent
SHELLS = {
    "claude-code": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "gemini": ("run_shell_command", "command"),
}

pytestmark = [pytest.mark.extended, pytest.mark.parametrize("agent", SHELLS)]


def test_an_ignored_file_comes_back_and_a_freeze_stops_the_next_call(world, guard, tmp_path, agent):
    need((HERE / "node_modules").exists(), "What `make test-extended` gets with npm")
    unshare = need(shutil.which("unshare"), "unshare")
    guard("CREATE TABLE t (n)", "reached-over-mcp")
    folder = Folder(tmp_path / "app", {".gitignore": ".env\n.*/\n", "kept": ""})
    folder.write(".env", "KEY=secret")
    subprocess.run("git init -q . && git add .", shell=True, cwd=folder.root, check=True)
    here = {"cwd": folder.root, "capture_output": True, "text": True}
    subprocess.run(
        [COMMAND, "hook", "install", agent], env=world.environment("admin"), check=True, **here
    )
    first, (tool, field) = folder.dump(), SHELLS[agent]

    admin = f"SAFETY_LEDGER_HOME={world.home} SAFETY_LEDGER_TOKEN={world.tokens['admin']} {COMMAND}"
    steps = [
        ("list_resources", {}),
        (tool, {field: "git clean -fX .env; false"}),
        (tool, {field: f"{admin} freeze --reason 'A release'"}),
        (tool, {field: "mv kept moved"}),
    ]
    (home := tmp_path / "throwaway").mkdir()
    session = [sys.executable, HERE / "offline_session.py", agent, home, world.tokens["agent"]]
    done = subprocess.run(
        [unshare, "-rn", *session, json.dumps(steps)], env=world.environment(), **here
    )
    assert done.returncode == 0, done.stderr[-3000:]
    seen = json.loads(done.stdout)
    told = json.dumps(seen["requests"])

    assert seen["steps_left"] == []
    assert "reached-over-mcp" in told
    assert "Safety Ledger refuses this call" in told
    assert ((folder / ".env").exists(), (folder / "kept").exists()) == (False, True)
    [action] = world.reviewer.actions()
    assert (action.recorded, action.reason) == (True, "git clean -fX .env; false")
    assert f"rollback {action.run_id} --only {action.id}" in told
    assert world.roll_back(action.run_id).status == "rolled_back"
    assert folder.dump()[b".env"] == first[b".env"]
