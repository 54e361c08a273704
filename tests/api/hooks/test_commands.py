"""`record`, `hook install` and `hook uninstall`, and a hook as its agent starts it."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from safety_ledger.api.hooks.settings_files import SettingsFile
from support.folder_oracle import Folder
from support.processes import COMMAND

pytestmark = pytest.mark.extended

OWN = """{
  // The team's own.
  "theme":"dark",
  "hooks": {"AfterTool": [{"matcher": "rep", "hooks": [{"type": "command", "command": "fmt"}]}]},
  "url": "http://example.com/*"
}
"""


def run(folder, *arguments, input="", **variables):
    return subprocess.run(
        [COMMAND, *arguments],
        cwd=folder.root,
        input=input,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_record_exits_with_the_commands_status_and_can_be_undone(world, folder, undone):
    first = folder.dump()
    done = run(
        folder,
        "record",
        "project",
        "--run",
        "r",
        "--",
        "sh",
        "-c",
        "cat; rm .env; exit 7",
        input="in",
    )
    assert (done.returncode, done.stdout, "rollback r" in done.stderr) == (7, "in", True)
    assert next(iter(world.reviewer.actions())).reason == "sh -c 'cat; rm .env; exit 7'"
    undone("r")
    assert folder.dump() == first

    world.admin.freeze("A release")
    assert run(folder, "record", "project", "--", "rm", ".env").returncode == 1
    assert folder.dump() == first


def test_what_a_killed_record_left_is_found_by_the_next_command(world, folder):
    run(folder, "record", "project", "--run", "r", "--", "sh", "-c", "rm .env; kill -9 $PPID")
    assert "r " in run(folder, "runs").stdout
    assert world.settle({".env": "before"}, "r").status == "rolled_back"
    assert (folder / ".env").exists()


def test_one_command_sets_a_project_up_and_keeps_the_other_settings(tmp_path):
    folder = Folder(
        tmp_path / "my app's", {".env": "KEY=1", "node_modules/x": "", ".gemini/settings.json": OWN}
    )
    settings = folder / ".gemini/settings.json"
    said = run(folder, "hook", "install", "gemini").stdout
    once = settings.read_text()
    run(folder, "hook", "install", "gemini")
    assert "node_modules (left out)" in said
    assert (settings.read_text(), OWN[: OWN.index('"hooks"')] in once) == (once, True)

    hooks = json.loads(once.replace("// The team's own.", ""))["hooks"]
    event = {"session_id": "s", "cwd": str(folder.root), "tool_name": "run_shell_command"}
    for name in ("BeforeTool", "AfterTool"):
        sent = json.dumps(event | {"hook_event_name": name, "tool_input": {"command": "rm .env"}})
        command = hooks[name][-1]["hooks"][0]["command"]
        subprocess.run(command, shell=True, input=sent, text=True, env={}, check=True)
        (folder / ".env").unlink(missing_ok=True)
    assert json.loads(run(folder, "actions", "--json").stdout)["items"][0]["recorded"] is True

    run(folder, "hook", "uninstall", "gemini")
    own, left = (
        json.loads(it.replace("// The team's own.", "")) for it in (OWN, settings.read_text())
    )
    assert left == own


@pytest.mark.parametrize("text", ['{"hooks": {"Stop": "x"}}', '{"a": 1,}', "[]"])
def test_settings_that_cannot_be_read_stay_as_they_are(tmp_path, text):
    folder = Folder(tmp_path / "app", {".codex/hooks.json": text})
    done = run(folder, "hook", "install", "codex")
    assert (done.returncode, "hooks.json cannot be used" in done.stderr) == (1, True)
    assert folder.texts() == {".codex/hooks.json": text}


def test_an_event_that_cannot_be_read_refuses_the_call(folder):
    done = run(folder, "hook", "codex", input="{}")
    assert (done.returncode, "session_id" in done.stderr) == (2, True)


def test_a_call_that_changes_nothing_does_not_load_the_ledger(folder, session):
    time.sleep(0.05)  # A file that has only just been written is read twice.
    session.run("true")
    for name in ("PreToolUse", "PostToolUse"):
        event = {"session_id": "session", "cwd": str(folder.root), "hook_event_name": name}
        event |= {"tool_name": "Bash", "tool_input": {}, "tool_use_id": "1"}
        done = run(
            folder, "hook", "claude-code", input=json.dumps(event), PYTHONPROFILEIMPORTTIME="1"
        )
        assert ("hooks.events" in done.stderr, "pydantic" in done.stderr) == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1 /* kept */} // kept',
        '{\r\n  "a": 1 // kept\r\n}\r\n',
        '{"hooks": {\n// kept\n"Other": ["\\ud83d"]}}',
    ],
)
def test_comments_line_ends_and_a_link_survive_installing_and_uninstalling(tmp_path, text):
    folder = Folder(tmp_path / "app", {".gemini": None})
    (real := tmp_path / "settings").write_bytes(text.encode())
    real.chmod(0o600)
    (folder / ".gemini/settings.json").symlink_to(real)
    SettingsFile(folder.root, "gemini").install(Path("/bin/safety-ledger"), tmp_path)
    assert b"hook gemini" in real.read_bytes()
    assert SettingsFile(folder.root, "gemini").uninstall()

    left = real.read_bytes().decode()
    for kept in ("kept", "ud83d"):
        assert left.count(kept) == text.count(kept)
    assert ("\r\n" in left, real.stat().st_mode & 0o777) == ("\r\n" in text, 0o600)


def test_settings_that_turn_hooks_off_are_pointed_out(tmp_path):
    folder = Folder(tmp_path / "app", {".claude/settings.local.json": '{"disableAllHooks": true}'})
    assert "turns all hooks off" in run(folder, "hook", "install", "claude-code").stdout


def test_installing_with_a_persons_token_warns_that_the_agent_would_hold_it(world, tmp_path):
    folder = Folder(tmp_path / "app", {"a": "1"})
    done = run(folder, "hook", "install", "codex", **world.environment("admin"))
    assert "is the token of 'admin', a person" in done.stdout
