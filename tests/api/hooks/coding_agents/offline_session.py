"""Runs a fresh coding agent against a scripted model, and prints what the model was sent.

Start it in a network namespace of its own. It takes the agent, a throwaway home, an agent's token
and the steps as JSON. The agent reaches the ledger's MCP server with the settings in
docs/how-to/mcp.md.
"""

import fcntl
import json
import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from scripted_model import ScriptedModel

MODULES = Path(__file__).with_name("node_modules")
DOCS = (Path(__file__).parents[4] / "docs/how-to/mcp.md").read_text()
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def documented(title, token):
    block = re.search(rf"\n{title}.*?\n```\w+\n(.*?)\n```", DOCS, re.DOTALL)[1]
    return block.replace("Bearer TOKEN", f"Bearer {token}")


def claude_code(home, env, url, token):
    program = ["node", str(MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs")]
    env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
    # Without the second, a model has to search for an MCP server's tools.
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ENABLE_TOOL_SEARCH": "false"}
    # On a busy machine it would ask the model before the server's tools have arrived.
    env |= {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000", "MCP_CONNECT_TIMEOUT_MS": "60000"}
    adding = shlex.split(documented("Claude Code", token))[1:]
    subprocess.run([*program, *adding], env=env, check=True, stdout=sys.stderr)
    return [*program, "-p", "go", "--allowedTools", "Bash,Write,mcp__ledger"]


def codex(home, env, url, token):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex" / "config.toml").write_text(
        'model = "scripted"\nmodel_provider = "scripted"\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
        f'[projects.{json.dumps(os.getcwd())}]\ntrust_level = "trusted"\n'
        + documented("Codex", token)
    )
    # The first stands for the user's /hooks. The namespace is this test's sandbox.
    trusting = ["--dangerously-bypass-hook-trust", "--dangerously-bypass-approvals-and-sandbox"]
    return [str(MODULES / ".bin/codex"), "exec", "--skip-git-repo-check", *trusting, "go"]


def gemini(home, env, url, token):
    settings = json.loads(documented("Gemini CLI", token)) | {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (home / ".gemini").mkdir(exist_ok=True)
    (home / ".gemini" / "settings.json").write_text(json.dumps(settings))
    env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"}
    env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
    return [str(MODULES / ".bin/gemini"), "-m", "scripted", "--approval-mode", "yolo", "-p", "go"]


def main(agent, home, token, steps):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH14x", b"lo", UP))
    model = ScriptedModel(json.loads(steps))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    ledger = [Path(sys.executable).with_name("safety-ledger"), "serve"]
    with subprocess.Popen(ledger, stdout=sys.stderr) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", 8700)):
                time.sleep(0.1)
            env = {"HOME": home, "PATH": f"{Path(shutil.which('node')).parent}:{os.defpath}"}
            start = {"claude-code": claude_code, "codex": codex, "gemini": gemini}[agent]
            command = start(Path(home), env, model.url, token)
            quiet = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
            subprocess.run(command, env=env, check=True, timeout=240, **quiet)
        finally:
            server.terminate()
    print(json.dumps({"steps_left": model.steps, "requests": model.requests}))


if __name__ == "__main__":
    main(*sys.argv[1:])
