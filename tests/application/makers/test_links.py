import os
import random

from safety_ledger.infrastructure.makers.links import Links


def test_a_link_is_broken_exactly_when_the_system_says_so(tmp_path):
    chance, outcomes = random.Random(1), set()
    for round in range(60):
        root = tmp_path / str(round)
        (root / "d/d").mkdir(parents=True)
        types = {"d": "folder", "d/d": "folder", "f": "file", "d/f": "file"}
        (root / "f").touch()
        (root / "d/f").touch()
        targets = {}
        for link in ("a", "b", "d/a", "d/b", "d/d/a"):
            up = [".."] * chance.randint(0, link.count("/"))
            targets[link] = "/".join(up + chance.choices("abdf.", k=chance.randint(1, 2)))
            os.symlink(targets[link], root / link)
        links = Links(types | dict.fromkeys(targets, "link"), targets, lambda _: True)
        for link in targets:
            way = links.follow(link)
            outcomes.add(way.is_broken)
            assert way.is_broken == (not os.path.exists(root / link)), (link, targets)
            end = os.path.relpath(os.path.realpath(root / link), root)
            assert way.is_broken or end not in ("f", "d/f") or end in way.through
    assert outcomes == {True, False}


def test_what_cannot_be_seen_is_never_called_broken():
    targets = {"out": "../elsewhere", "far": "/mnt/disk/Notes", "case": "notes", "hid": "secret"}
    targets["round"] = "/srv/round"
    links = Links(dict.fromkeys(targets, "link") | {"Notes": "file"}, targets, "secret".__ne__)
    assert not any(links.follow(link).is_broken for link in targets)
    assert "Notes" in links.follow("far").through
    assert "Notes" in links.follow("case").through
