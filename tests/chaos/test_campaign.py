import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from chaos import campaign
from chaos.plan import Plan
from chaos.steps import steps_of_the_parts
from support.postgres_server import binaries

pytestmark = pytest.mark.extended

TESTS = Path(__file__).parents[1]


def test_every_promise_holds_after_a_kill_at_each_step_and_each_outage():
    """In a process of its own, since it takes private mounts."""
    binaries()
    command = [sys.executable, "-m", "chaos", "--short", "--kills", "20", "--parts"]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if "No disk is filled" in done.stdout:
        pytest.skip("all else held, but no private mount is allowed here, so no disk was filled")


@pytest.mark.parametrize(
    ("store", "resource", "parts"),
    [
        ("sqlite", "sqlite", "transactions, schema changes, partial undo, migration, restores"),
        ("sqlite", "folder", "redo, recorded changes, store copy"),
        ("postgres", "postgres", "gateway, schema changes, migration"),
        ("postgres", "postgres", "transactions, partial undo, redo, restores"),
    ],
)
def test_every_promise_holds_after_kills_in_each_part(store, resource, parts):
    binaries()
    plan = Plan(1, 0, store, (resource,), parts.split(", "), short=True, outages=False)
    plan = replace(plan, steps=tuple(steps_of_the_parts(plan)), idle_seconds=0.3)
    with campaign.scratch_folder() as folder:
        report = campaign.run(plan, folder)
        assert report.passed, f"{report}\nThe servers' log and the events are in {folder}."


def test_the_model_and_the_campaign_load_none_of_the_product():
    code = "import sys, chaos.campaign; print(*(it for it in sys.modules if 'safety_ledger' in it))"
    done = subprocess.run([sys.executable, "-c", code], cwd=TESTS, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("\n", "")
