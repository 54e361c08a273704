"""Peak memory and time to delete and restore one large file, and then many small ones.

    python benchmarks/folder_memory.py [MEGABYTES] [FILES]

Each case runs through the whole ledger in a process of its own. Times are ratios to a durable
plain copy of the same files in the same run.
"""

import hashlib
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from safety_ledger.api.http.in_process import InProcess
from safety_ledger.api.root import open_ledger
from safety_ledger.application.messages.requests import NewPrincipal
from safety_ledger.domain.principal import Caller


def fill(folder: Path, files: int, size: int) -> None:
    folder.mkdir(parents=True)
    for number in range(files):
        with (folder / str(number)).open("wb") as file:
            for written in range(0, size, 2**20):
                file.write(os.urandom(min(2**20, size - written)))


def checksum(folder: Path) -> str:
    digest = hashlib.md5()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "md5").digest())
    return digest.hexdigest()


def copy_durably(source: str, target: str) -> None:
    shutil.copy2(source, target)
    with open(target, "rb") as file:
        os.fsync(file.fileno())


def measure(files: int, size: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "root", "data")
        fill(data, files, size)
        before, times = checksum(data), [time.perf_counter()]
        shutil.copytree(data, Path(scratch, "copy"), copy_function=copy_durably)
        copying = time.perf_counter() - times.pop()
        shutil.rmtree(Path(scratch, "copy"))
        ledger = open_ledger(Path(scratch, "home"))
        grants = [{"resource": "files", "permissions": ["read", "write", "delete"]}]
        admin, agent = (
            InProcess(ledger).client(ledger.principals.create(Caller.built_in("os:me"), it).token)
            for it in (
                NewPrincipal(name="admin", role="admin"),
                NewPrincipal(name="agent", role="agent", grants=grants),
            )
        )
        admin.add_resource("files", f"file://{data.parent}")
        idle = peak_megabytes()
        times.append(time.perf_counter())
        action = agent.propose("files", "delete", {"paths": ["data"]}, run_id="run")
        times.append(time.perf_counter())
        admin.approve(action.id, action.preview.digest)
        times.append(time.perf_counter())
        if data.exists():
            raise SystemExit("The files were not deleted.")
        admin.rollback("run")
        times.append(time.perf_counter())
        if checksum(data) != before:
            raise SystemExit("The files did not come back.")
        ledger.close()
    preview, execute, undo = ((times[n + 1] - times[n]) / copying for n in range(3))
    return (
        f"{files:,} x {size:,} bytes: peak {peak_megabytes():.0f} MB ({idle:.0f} MB idle); "
        f"preview {preview:.1f}x, execute {execute:.1f}x, roll back {undo:.1f}x a copy"
    )


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    megabytes, many = map(int, [*sys.argv[1:], *["2048", "10000"][len(sys.argv) - 1 :]])
    for case in ((1, megabytes * 2**20), (many, 1024)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *case).result(), flush=True)
