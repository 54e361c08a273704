"""How long a new process takes to import the client, and to print the help.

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
HELP = [str(Path(sys.executable).with_name("safety-ledger")), "--help"]
IMPORTS = {
    "pydantic and httpx2": "import httpx2, pydantic\nclass M(pydantic.BaseModel): n: int",
    "Client": "from safety_ledger import Client",
    "Client and Toolbox": "from safety_ledger import Client, Toolbox",
}
TIMED = "import time\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"


def run(command: list[str], cache: str) -> tuple[float, bytes]:
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    began = time.perf_counter()
    said = subprocess.check_output(command, env=env)
    return time.perf_counter() - began, said


def one_round(cache: str) -> dict[str, float]:
    times = {}
    for name, code in IMPORTS.items():
        whole, said = run([sys.executable, "-c", TIMED.format(code)], cache)
        times |= {f"Importing {name}": float(said), f"  {name}, start to exit": whole}
    return times | {"safety-ledger --help, start to exit": run(HELP, cache)[0]}


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        # The first round compiles the bytecode, as an install does, and is not counted.
        rounds = [one_round(cache) for _ in range(ROUNDS + 1)][1:]
    print(f"The median of {ROUNDS} rounds, and of the ratio to the first line:")
    for name in rounds[0]:
        ratio = median(it[name] / next(iter(it.values())) for it in rounds)
        print(f"{name:40} {median(it[name] for it in rounds):6.3f} s {ratio:5.1f}x")


if __name__ == "__main__":
    main()
