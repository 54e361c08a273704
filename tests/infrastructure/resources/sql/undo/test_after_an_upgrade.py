"""Undo of what release 0.1.0 executed, run from the repository's history."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from support.live_database import Trigger, kept_by
from support.releases import unpack_first_release
from support.world import World

on_postgres = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)

BLOG = """
CREATE TABLE posts (id int PRIMARY KEY, n int); INSERT INTO posts VALUES (1, 3);
CREATE TABLE comments (id int PRIMARY KEY, post int);
INSERT INTO comments VALUES (1, 1), (2, 1), (3, 1);
"""
COUNTER = kept_by("comments", "UPDATE posts SET n = n {sign} 1 WHERE id = {row}.post")
SLOTS = "CREATE TABLE b (id int PRIMARY KEY, slot int); INSERT INTO b VALUES (1, 1)"
TAKEN = "EXISTS (SELECT 1 FROM b WHERE slot = NEW.slot AND id <> NEW.id)"
NEW_EV = "CREATE TABLE ev (id int PRIMARY KEY, state text);"
EV = f"{NEW_EV} INSERT INTO ev VALUES (1, 'open');"
NOTES = "CREATE TABLE notes (body text); INSERT INTO notes VALUES ('kept');"
AS_RELEASED = """
import json, multiprocessing, pathlib, sys
import safety_ledger.infrastructure.resources.postgres.kind
import safety_ledger.infrastructure.resources.sqlite.kind
from support.world import World

def run(home, url, steps):
    sys.stdout, home = sys.stderr, pathlib.Path(home)
    kept = home.with_suffix(".json")
    world = World(home, tokens=json.loads(kept.read_text()) if kept.exists() else None)
    if not kept.exists():
        world.admin.add_resource("db", url)
        kept.write_text(json.dumps(world.tokens))
    exec(steps)
    world.close()

for line in open(0):
    process = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
    process.start()
    process.join()
    print(process.exitcode, flush=True)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Release 0.1.0, from the repository's history. It forks for each line that it is sent."""
    folder = tmp_path_factory.mktemp("release")
    with subprocess.Popen(
        [sys.executable, "-c", AS_RELEASED],
        env=unpack_first_release(folder),
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


@pytest.fixture
def released(release, db, tmp_path):
    """Runs Python on a `world` of release 0.1.0, which guards the database."""

    def released(steps):
        print(json.dumps([str(tmp_path / "old"), db.url, steps]), file=release.stdin, flush=True)
        assert release.stdout.readline() == "0\n"

    return released


@pytest.fixture
def upgrade(tmp_path):
    """Opens that ledger with the present code."""
    opened = []

    def upgrade():
        (tmp_path / "old" / "safety-ledger.toml").write_text("[limits]\nlock_wait_seconds = 0.3")
        tokens = json.loads((tmp_path / "old.json").read_text())
        opened.append(World(tmp_path / "old", tokens=tokens))
        return opened[-1]

    yield upgrade
    for world in opened:
        world.close()


@contextmanager
def being_read(db, tables):
    """As by a long report, or by pg_dump."""
    with closing(db.connect(autocommit=False)) as report:
        report.execute(f"SELECT FROM {tables}")
        yield


def backup_of_table(db, table):
    command = [db.server.bin / "pg_dump", "--clean", "-t", table, db.url]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@on_postgres
def test_an_action_that_ran_while_the_upgrade_met_a_busy_table_keeps_the_maximum(
    db, released, upgrade
):
    db.write("""
        CREATE TABLE item (id int PRIMARY KEY, top int); INSERT INTO item VALUES (1, 100);
        CREATE TABLE bids (id int PRIMARY KEY); INSERT INTO bids VALUES (100), (90), (10)
    """)
    db.add_triggers(*kept_by("bids", "UPDATE item SET top = (SELECT max(id) FROM bids)"))
    released("")
    with being_read(db, "item, bids"):
        world = upgrade()
        world.do("DELETE FROM bids WHERE id = 90")
    db.write("DELETE FROM bids WHERE id = 100")
    assert (world.roll_back().status, db.one("SELECT top FROM item")) == ("rolled_back", 90)


@on_postgres
def test_an_upgrade_that_met_a_busy_table_is_finished_later(db, released, upgrade):
    db.write(BLOG)
    db.add_triggers(*COUNTER)
    released("world.do('DELETE FROM comments WHERE id = 1')")
    with being_read(db, "posts, comments"):
        world = upgrade()
        world.agent.describe("db")
    world.restart()
    assert (world.roll_back().status, db.one("SELECT n FROM posts")) == ("rolled_back", 3)


def test_an_update_by_the_earlier_release_is_not_undone_against_a_rule(db, released, upgrade):
    db.write(SLOTS)
    db.add_triggers(Trigger("BEFORE UPDATE", "b", refuses_if=TAKEN, words="taken"))
    released("world.do('UPDATE b SET slot = 5')")
    db.write("INSERT INTO b VALUES (2, 1)")
    status = upgrade().roll_back().status
    assert (status, db.one("SELECT count(*) FROM b WHERE slot = 1")) == ("conflict", 1)


@on_sqlite
def test_the_earlier_releases_action_is_not_undone_in_a_replacement(db, released, upgrade):
    db.write(EV)
    released("world.do('DELETE FROM ev')")
    db.write(f"ALTER TABLE ev RENAME TO aside; {NEW_EV}")
    assert upgrade().roll_back().status == "conflict"


@on_postgres
def test_the_earlier_releases_action_rolls_back_between_two_restores(db, released, upgrade):
    db.write(EV)
    released("")
    db.restore(db.backup())
    released("world.do('DELETE FROM ev')")
    db.restore(db.backup())
    assert upgrade().roll_back().status == "rolled_back"


@on_postgres
def test_a_table_from_a_backup_is_noticed_for_the_earlier_releases_action(db, released, upgrade):
    db.write(NOTES)
    released("")
    backup = backup_of_table(db, "notes")
    released("world.do('DELETE FROM notes')")
    db.psql(backup)
    assert (upgrade().roll_back().status, db.rows("TABLE notes")) == ("conflict", [("kept",)])
