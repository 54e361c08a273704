"""Seeded sessions of commands, with a person's edits in between."""

import os
import random
import shutil

import pytest

from support.folder_oracle import Folder
from support.seeds import RESTORED

COMMANDS = [
    "rm -rf {old}",
    "echo {n} >> {old}",
    ": > {old}",
    "mkdir -p {old}/d{n}/e && echo {n} > {old}/d{n}/e/f",
    "echo {n} > f{n}",
    "mv {old} m{n}",
    "mv -T {old} {other}",
    "cp -a {old} c{n}",
    "chmod -R g+w,o-r {old}",
    "rm -rf {old}; ln -s nowhere {old}",
    "rm -rf {old}; mkdir {old}; touch {old}/x",
    "sed -i s/e/E/ {old}; false",
]


def without_folder_times(folder):
    return {path: it if it[0][0] != "d" else it[:3] for path, it in folder.dump().items()}


@pytest.mark.seeds(6, 1_000)
def test_a_rollback_leaves_what_the_person_alone_would_have_made(
    world, folder, session, tmp_path, seed, outcomes
):
    """The twin gets only the person's edits, which keep to paths that no command has touched."""
    draw, touched = random.Random(seed), set()
    shutil.rmtree(folder / "node_modules")
    for n in range(6):
        folder.write(f"docs/part{n % 2}/page{n}", f"page {n}")
    twin = Folder(tmp_path / "twin")
    session.shell(f"cp -a . {twin.root}")

    for n in range(10):
        before, names = without_folder_times(folder), folder.names() or ["x"]
        command = draw.choice(COMMANDS).format(
            old=draw.choice(names), other=draw.choice(names), n=n
        )
        session.run(f"({command}) 2>/dev/null")
        after = without_folder_times(folder)
        touched |= {os.fsdecode(it) for it in before | after if before.get(it) != after.get(it)}

        free = [
            path
            for path in [*twin.texts(), f"notes{n}", f"docs/notes{n}"]
            if not any(f"{path}/".startswith(f"{it}/") for it in touched)
        ]
        path = draw.choice(free)
        if (folder / path).exists() and draw.random() < 0.3:
            (folder / path).unlink()
            (twin / path).unlink()
        else:
            folder.write(path, f"The person's edit {n}.")
            shutil.copy2(folder / path, twin / path)

    report = world.roll_back("session")
    assert (report.status, report.conflicts) == ("rolled_back", [])
    assert all(it.verified for it in report.actions)
    assert without_folder_times(folder) == without_folder_times(twin)
    outcomes[RESTORED] += 1
