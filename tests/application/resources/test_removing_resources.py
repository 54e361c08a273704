from contextlib import closing

import apsw
import pytest

from safety_ledger.domain import errors

BUMP = "UPDATE customers SET n = n + 1 WHERE id = 1"


def test_a_resource_whose_guard_cannot_come_out_stays_as_it_was(world, shop):
    world.restart("[limits]\nlock_wait_seconds = 0.05")
    world.do(BUMP)
    with closing(apsw.Connection(str(shop.path))) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(errors.ResourceUnavailable, match="was not removed"):
            world.admin.remove_resource("db")
    assert world.roll_back().restored_count == 1


def test_a_resource_that_cannot_be_reached_is_removed(world, shop):
    shop.path.write_bytes(b"No longer a database. " * 100)
    with pytest.raises(errors.ResourceUnavailable):
        world.admin.remove_resource("db")
    assert list(world.admin.resources()) == []


def test_adding_it_under_a_second_name_leaves_the_first_working(world, shop):
    world.do(BUMP)
    with pytest.raises(errors.InvalidRequest, match="already guarded"):
        world.admin.add_resource("twin", shop.url)
    assert (world.do(BUMP).status, world.roll_back().restored_count) == ("executed", 2)
