import os

from safety_ledger.application.randomness import random_bytes


def test_no_bytes_are_drawn_twice():
    drawn = [random_bytes(size) for size in (24, 5_000) * 300]
    assert [len(it) for it in drawn] == [24, 5_000] * 300
    assert len(set(drawn)) == len(drawn)


def test_a_fork_does_not_draw_what_its_parent_will():
    random_bytes(5_000)
    random_bytes(1)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writing, random_bytes(16))
        os._exit(0)
    os.waitpid(child, 0)
    assert os.read(reading, 16) != random_bytes(16)
