import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.extended

BENCHMARK = Path(__file__).resolve().parents[5] / "benchmarks" / "checker"


def test_a_sample_of_the_corpus_meets_the_targets(engine, request):
    if engine == "postgresql":
        request.getfixturevalue("postgres")  # Skips where there is none.
    command = [sys.executable, BENCHMARK, "--cases", "200", "--engines", engine, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr

    result = json.loads(done.stdout)
    dangerous, safe = result["totals"]["dangerous"], result["totals"]["safe"]
    assert sum(dangerous.values()) == sum(safe.values()) == 96
    assert "approved" not in dangerous, result["families"]["dangerous"]
    assert "blocked" not in safe, result["families"]["safe"]
    assert safe["approved"] > 2 * safe["pending"]
