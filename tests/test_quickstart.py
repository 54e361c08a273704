import os
import re
import subprocess
from pathlib import Path

import pytest

from support.processes import COMMAND
from support.sqlite_oracle import SqliteFile

pytestmark = pytest.mark.extended

PAGE = Path(__file__).parents[1] / "docs/tutorial/quickstart.md"


def test_the_quickstart_works_as_written(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    env = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "is rolled back: 2 items restored" in done.stdout
    assert SqliteFile(tmp_path / "crm.db").one("SELECT count(*) FROM contacts") == 3
