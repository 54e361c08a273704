"""The benchmarks that write a history past the public interface still run."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.extended

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"


@pytest.mark.parametrize(
    "command",
    [
        "audit_scale.py --events 12000 13000 --only pages --calls 2",
        "long_run.py --events 3000 --actions 400",
    ],
)
def test_a_small_size_runs_to_its_end(command):
    script, *options = command.split()
    done = subprocess.run(
        [sys.executable, BENCHMARKS / script, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
