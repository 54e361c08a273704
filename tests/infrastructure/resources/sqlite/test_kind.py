import pytest

from safety_ledger.domain import errors
from safety_ledger.domain.errors import ResourceUnavailable
from support.sqlite_oracle import SqliteFile


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("sqlite://{folder}/missing.db", "missing"),
        ("sqlite://relative.db", "absolute path"),
        ("sqlite://{folder}/home/safety-ledger.toml.txt", "not a database"),
        ("sqlite://{folder}/home/ledger.db", "ledger's own"),
        ("sqlite://{folder}/link.db", "already guarded, as the resource 'db'"),
        ("sqlite://${{NOT_SET}}", "NOT_SET"),
        ("mysql://somewhere/db", "sqlite://"),
    ],
)
def test_a_url_that_cannot_be_guarded_is_refused(world, shop, tmp_path, url, cause):
    (tmp_path / "link.db").symlink_to(shop.path)
    (world.home / "safety-ledger.toml.txt").write_text("words " * 100)
    with pytest.raises(errors.InvalidRequest, match=cause):
        world.admin.add_resource("new", url.format(folder=tmp_path))
    assert not (tmp_path / "missing.db").exists()


@pytest.mark.parametrize(
    ("name", "spelt"), [("a b.db", "a%20b.db"), ("100%25 ü?#.db", "100%25 ü?#.db")]
)
def test_a_path_works_as_typed_or_encoded(world, tmp_path, name, spelt):
    SqliteFile(tmp_path / name, "CREATE TABLE t (a)")
    world.admin.add_resource("db", f"sqlite:///{tmp_path}/{spelt}")
    assert [it["name"] for it in world.agent.describe("db")["collections"]] == ["t"]


def test_the_file_is_untouched_until_an_execution_and_clean_after_removal(world, shop):
    untouched, tables = shop.path.read_bytes(), shop.rows("SELECT name FROM sqlite_schema")
    action = world.propose("DELETE FROM orders WHERE id = 10")
    assert shop.path.read_bytes() == untouched
    world.approve(action)
    world.admin.remove_resource("db")
    assert shop.rows("SELECT name FROM sqlite_schema") == tables
    assert "was removed" in world.roll_back().conflicts[0].reason


def test_markers_that_a_newer_release_wrote_are_left_alone(world, shop):
    world.do("DELETE FROM orders WHERE id = 10")
    shop.write("UPDATE _safety_ledger_markers SET receipt = 99 WHERE sequence = 0")
    before = shop.dump()
    with pytest.raises(ResourceUnavailable, match="format 99"):
        world.roll_back()
    assert shop.dump() == before
