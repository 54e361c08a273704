"""A coding agent's hook on a large folder, beside a commit to a shadow git repository."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from guarding import timed

COMMAND = str(Path(sys.executable).with_name("safety-ledger"))


class Project:
    def __init__(self, scratch: Path, files: int) -> None:
        self.root, self.home = scratch / "project", scratch / "home"
        for n in range(files):
            path = self.root / f"package{n % 40}" / f"part{n % 1000}" / f"file{n}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"value = {n}\n" * 150)
        self._env = os.environ | {"SAFETY_LEDGER_HOME": str(self.home)}
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
        self._shadow = ["git", f"--git-dir={scratch / 'shadow'}", f"--work-tree={self.root}"]
        self._shadow += [
            "-c",
            "user.name=shadow",
            "-c",
            "user.email=shadow@example.com",
            "-c",
            "gc.auto=0",
        ]
        self.run("git", "init", "-q")
        self.run(*self._shadow, "init", "-q")

    def run(self, *command: str, given: str = "") -> None:
        quiet = {"capture_output": True, "text": True, "check": True}
        done = subprocess.run(command, cwd=self.root, env=self._env, input=given, **quiet)
        if "refuses" in done.stdout or "NOT yet recorded" in done.stdout:
            raise SystemExit(done.stdout)

    def commit(self) -> None:
        self.run(*self._shadow, "add", "-A")
        self.run(*self._shadow, "commit", "-q", "--allow-empty", "-m", "checkpoint")

    def hook(self, name: str) -> None:
        event = {"hook_event_name": name, "session_id": "session", "cwd": str(self.root)}
        event |= {"tool_name": "Bash", "tool_use_id": "call", "tool_input": {"command": "make"}}
        self.run(COMMAND, "hook", "claude-code", given=json.dumps(event))

    def stored(self) -> int:
        sizes = {it.stat().st_ino: it.stat().st_size for it in self.home.rglob("*") if it.is_file()}
        return sum(sizes.values())


def measure(project: Project, rounds: int) -> None:
    first = timed(lambda: project.run(COMMAND, "hook", "install", "claude-code"))[1]
    ratio = first / timed(project.commit)[1]
    print(f"First snapshot: {first:.1f} s, {ratio:.1f}x git's first commit.")
    times: dict[str, list[float]] = defaultdict(list)
    grown = 0
    for n in range(rounds + 1):
        size = project.stored()
        times["before a call"].append(timed(lambda: project.hook("PreToolUse"))[1])
        times["after one that changed nothing"].append(
            timed(lambda: project.hook("PostToolUse"))[1]
        )
        grown += project.stored() - size if n else 0
        project.hook("PreToolUse")
        (project.root / "package0" / "part0" / "file0.py").write_text(f"edited = {n}\n" * 150)
        times["after one that changed a file"].append(timed(lambda: project.hook("PostToolUse"))[1])
        times["git"].append(timed(project.commit)[1])
    git = median(times.pop("git")[1:])
    print(f"git add and commit, of one changed file: {git * 1000:.0f} ms.")
    print(f"The session's first hook: {times['before a call'][0] / git:.1f}x.")
    for name, seconds in times.items():
        usual = median(seconds[1:])
        print(f"The hook {name}: {usual * 1000:.0f} ms, {usual / git:.1f}x.")
    print(f"Calls that changed nothing added {grown} bytes to the home.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=15)
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        measure(Project(Path(scratch), asked.files), asked.rounds)


if __name__ == "__main__":
    main()
