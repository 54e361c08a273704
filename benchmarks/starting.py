"""How long a new process takes to print the help or to import the client, start to exit.

python benchmarks/starting.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROUNDS = 15
BASELINE = "import httpx2, pydantic\nclass M(pydantic.BaseModel): n: int"
COMMANDS = {
    "importing pydantic and httpx2": [sys.executable, "-c", BASELINE],
    "safety-ledger --help": [str(Path(sys.executable).with_name("safety-ledger")), "--help"],
    "importing Client": [sys.executable, "-c", "from safety_ledger import Client"],
    "importing Toolbox too": [sys.executable, "-c", "from safety_ledger import Client, Toolbox"],
}


def seconds(command: list[str], cache: str) -> float:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    began = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        # The first round compiles the bytecode, as an install does, and is not counted.
        rounds = [[seconds(it, cache) for it in COMMANDS.values()] for _ in range(ROUNDS + 1)][1:]
    print(f"The median of {ROUNDS} rounds:")
    for at, name in enumerate(COMMANDS):
        took, ratio = median(it[at] for it in rounds), median(it[at] / it[0] for it in rounds)
        print(f"{name:30} {took:6.3f} s {ratio:5.1f}x")


if __name__ == "__main__":
    main()
