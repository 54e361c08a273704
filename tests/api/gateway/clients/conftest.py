"""Each client runs in a program of its own, which is given nothing but DATABASE_URL."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.needs import need, need_postgres_for_django

PROGRAMS = Path(__file__).with_name("programs")


class Program:
    def __init__(self, process):
        self._process = process

    def attempt(self, step, *arguments):
        """Returns the step's `value`, or the `sqlstate` and `message` of its error."""
        print(json.dumps([step, *arguments]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "The program ended."
        return json.loads(answer)

    def do(self, step, *arguments):
        answer = self.attempt(step, *arguments)
        assert "value" in answer, answer
        return answer["value"]


def command_for(client, postgres):
    if (script := PROGRAMS / f"with_{client}.js").exists():
        node = need(shutil.which("node"), "Node.js")
        need((PROGRAMS / "node_modules").exists(), "What `make test-extended` gets with npm")
        return [node, script]
    command = [sys.executable, script.with_suffix(".py")]
    return [*command, postgres.bin / "psql"] if client == "psql" else command


@pytest.fixture
def start(client, gate, postgres):
    """Starts the client's program with the URL of one of the gate's agents."""
    command = command_for(client, postgres)
    if client == "django":
        need_postgres_for_django(gate.db)

    def start(who):
        env = {name: it for name, it in os.environ.items() if not name.startswith("PG")}
        env["DATABASE_URL"] = gate.url(who)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = running.enter_context(subprocess.Popen(command, env=env, **pipes))
        running.callback(process.kill)
        running.callback(process.communicate, timeout=30)
        return Program(process)

    with ExitStack() as running:
        yield start
