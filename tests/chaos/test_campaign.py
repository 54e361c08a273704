import subprocess
import sys
from pathlib import Path

import pytest

from support.postgres_server import binaries

TESTS = Path(__file__).parents[1]


def test_every_promise_holds_after_a_kill_at_each_step_and_each_outage():
    """In a process of its own, since it takes private mounts."""
    binaries()
    command = [sys.executable, "-m", "chaos", "--short", "--kills", "20"]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if "No disk is filled" in done.stdout:
        pytest.skip("all else held, but no private mount is allowed here, so no disk was filled")


def test_the_model_and_the_campaign_load_none_of_the_product():
    code = "import sys, chaos.campaign; print(*(it for it in sys.modules if 'safety_ledger' in it))"
    done = subprocess.run([sys.executable, "-c", code], cwd=TESTS, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("\n", "")
