"""Each example, run as its README says, with an admin who approves what is held."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from safety_ledger import Client
from support.processes import server
from support.served import approving, clean_environment
from support.sqlite_oracle import SqliteFile

pytestmark = pytest.mark.extended

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples") / "scratch"
    env = clean_environment()
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    subprocess.run([EXAMPLES / "setup.sh", folder], env=env, check=True, stdin=subprocess.DEVNULL)
    admin, agent = (
        (folder / name).read_text().rpartition("=")[2].strip()
        for name in ("admin.env", "agent.env")
    )
    with server(env | {"SAFETY_LEDGER_HOME": str(folder / "home")}) as url:
        yield SimpleNamespace(
            admin=Client(url, admin),
            crm=SqliteFile(folder / "crm.db"),
            env=env | {"SAFETY_LEDGER_URL": url, "SAFETY_LEDGER_TOKEN": agent},
        )


def run(ledger, program, *arguments, decisions=1):
    def decided():
        return sum(not it.automatic for a in ledger.admin.actions() for it in a.approvals)

    before = decided()
    with approving(ledger.admin):
        runner = "sh" if program.endswith(".sh") else sys.executable
        command = [runner, EXAMPLES / program, *arguments]
        done = subprocess.run(command, env=ledger.env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert decided() - before == decisions
    return done.stdout


def test_client_run(ledger):
    before = ledger.crm.dump()
    output = run(ledger, "client_run.py", decisions=0)
    assert "In the run: [['warm']]" in output
    assert "was rolled back" in output
    assert ledger.crm.dump() == before


def test_guarded_tools(ledger):
    assert run(ledger, "guarded_tools.py").splitlines() == [
        "Booked: {'north': 'sales'}",
        "Rollback: rolled_back {}",
        "Announced: The meeting is off.",
    ]


def test_http_calls(ledger):
    assert "The action is executed." in run(ledger, "http_calls.sh")
    assert ledger.crm.rows("SELECT name FROM contacts WHERE id = 1") == [("First",)]


@pytest.mark.parametrize("arguments", [[], ["--http"]])
def test_mcp_client(ledger, arguments):
    before = ledger.crm.dump()
    output = run(ledger, "mcp_client.py", *arguments)
    assert "EXECUTED" in output
    assert ledger.crm.rows("SELECT id FROM contacts WHERE id = 2") == []
    ledger.admin.rollback(list(ledger.admin.runs())[-1].run_id)
    assert ledger.crm.dump() == before


def test_mcp_proxy(ledger):
    assert "Deleted: Call back on Monday" in run(ledger, "mcp_proxy.py")


def test_langgraph_agent(ledger):
    assert "EXECUTED" in run(ledger, "langgraph_agent.py")
    assert ledger.crm.rows("SELECT id FROM contacts WHERE id = 3") == []
