"""A schema that needs the application's own functions, collations and extensions."""

import runpy
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from safety_ledger.api.cli.unused_settings import unused_settings
from safety_ledger.domain.errors import (
    InvalidOperation,
    InvalidSettings,
    ResourceUnavailable,
)
from safety_ledger.domain.facts import Hints
from safety_ledger.infrastructure.settings.file import Settings
from support.needs import need

APPLICATION = """
import uuid

class Longest:
    best = ""
    def step(self, text): self.best = max(self.best, text, key=len)
    def finalize(self): return self.best

def register(db):
    db.create_function("slug", 1, lambda it: it.lower().replace(" ", "-"), deterministic=True)
    db.create_function("new_id", 0, lambda: uuid.uuid4().hex)
    db.create_collation("backwards", lambda a, b: (a < b) - (a > b))
    db.create_aggregate("longest", 1, Longest)

def carelessly(db):
    register(db)
    db.enable_load_extension(True)
"""
SCRIPT = """
CREATE TABLE plain (id INTEGER PRIMARY KEY);
CREATE TABLE posts (id INTEGER PRIMARY KEY, title TEXT, path TEXT);
CREATE TRIGGER paths AFTER UPDATE OF title ON posts
    BEGIN UPDATE posts SET path = slug(NEW.title) WHERE id = NEW.id; END;
CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT); CREATE INDEX by_slug ON tags (slug(name));
CREATE TABLE names (name TEXT); CREATE INDEX in_order ON names (name COLLATE backwards);
CREATE TABLE words (word TEXT COLLATE backwards PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE tickets (id INTEGER PRIMARY KEY, code TEXT DEFAULT (new_id()));
CREATE TABLE checked (name TEXT CHECK (name = slug(name)));
CREATE TABLE derived (name TEXT, path AS (slug(name)));
CREATE VIEW widest AS SELECT longest(name) FROM tags;
INSERT INTO posts VALUES (1, 'A B', 'a-b'); INSERT INTO tags VALUES (1, 'X Y'), (2, 'Z');
INSERT INTO names VALUES ('a'), ('b'); INSERT INTO words VALUES ('a'), ('b');
"""
# SQLite's table of routines is an array of pointers, in an order that never changes.
EXTENSION = """
static void **api;
static void answer(void *context, int count, void **values) {
    ((void (*)(void *, int))api[82])(context, 42); /* result_int */
}
int sqlite3_extension_init(void *db, char **error, void **routines) {
    api = routines;
    return ((int (*)(void *, const char *, int, int, void *, void *, void *, void *))api[45])(
        db, "answer", 0, 1, 0, answer, 0, 0); /* create_function */
}
"""


def setup(name="app.py:register"):
    return f"[resources.db]\nsqlite_setup = '{name}'"


@pytest.fixture
def app(world, tmp_path):
    """The application's own connection, to a file that is guarded as `db`."""
    (world.home / "app.py").write_text(APPLICATION)
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as db:
        runpy.run_path(str(world.home / "app.py"))["register"](db)
        db.executescript(f"BEGIN; {SCRIPT} COMMIT")
        world.admin.add_resource("db", f"sqlite://{tmp_path / 'app.db'}")
        yield db


def gaps(world):
    return world.admin.get("/v1/resources/db/gaps")["items"]


def test_doctor_names_each_table_and_what_it_needs(world, app):
    assert [gap.split(", which")[0] for gap in gaps(world)] == [
        "The table 'checked' needs the function 'slug'",
        "The table 'derived' needs the function 'slug'",
        "The table 'names' needs the collation 'backwards'",
        "The table 'posts' needs the function 'slug'",
        "The table 'tags' needs the function 'slug'",
        "The table 'tickets' needs the function 'new_id'",
        "The view 'widest' needs the function 'longest'",
        "The table 'words' needs the collation 'backwards'",
    ]
    world.restart(setup())
    assert gaps(world) == []


def test_doctor_names_a_virtual_table_whose_module_is_missing(world, guard):
    guard(
        "CREATE TABLE t (n); PRAGMA writable_schema = 1; INSERT INTO sqlite_master VALUES "
        "('table', 'near', 'near', 0, 'CREATE VIRTUAL TABLE near USING vec0(a)')"
    )
    [gap] = gaps(world)
    assert gap.startswith("The table 'near' needs the module 'vec0'")
    assert world.agent.query("db", "PRAGMA index_info(missing)")["rows"] == []


def test_they_serve_reads_previews_executions_and_undo(world, app):
    world.restart(setup())
    before = list(app.iterdump())
    assert world.agent.query("db", "SELECT * FROM widest")["rows"] == [["X Y"]]
    assert world.agent.query("db", "SELECT * FROM words ORDER BY 1")["rows"] == [["b"], ["a"]]
    world.do("UPDATE posts SET title = 'C D' WHERE id = 1")
    for table, where in (("tags", "id = 1"), ("names", "name = 'a'"), ("words", "word = 'a'")):
        world.do(f"DELETE FROM {table} WHERE {where}")
    assert world.do("INSERT INTO tickets (id) VALUES (1)").preview.unpinned == ["tickets.code"]
    assert app.execute("SELECT path FROM posts").fetchall() == [("c-d",)]
    assert world.roll_back().status == "rolled_back"
    assert [line for line in app.iterdump() if "_safety_ledger" not in line] == before
    assert app.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_an_undo_without_them_says_why_and_can_be_tried_again(world, app):
    world.restart(setup())
    world.do("DELETE FROM tags WHERE id = 1")
    world.restart("")
    [conflict] = world.roll_back().conflicts
    assert "slug" in conflict.reason
    world.restart(setup())
    assert world.roll_back().status == "rolled_back"


def test_what_a_function_raises_is_the_statements_error(world, app, monkeypatch):
    (world.home / "app.py").rename(world.home / "guarded_application.py")
    monkeypatch.syspath_prepend(world.home)
    world.restart(setup("guarded_application:register"))
    with pytest.raises(InvalidOperation, match="slug raised AttributeError"):
        world.propose("UPDATE posts SET title = NULL")
    with pytest.raises(InvalidOperation, match="longest raised TypeError"):
        world.agent.query("db", "SELECT longest(1)")


def test_an_extension_is_loaded_and_no_statement_can_load_one(world, app):
    library = world.home / "answer.so"
    build = [
        need(shutil.which("gcc"), "gcc"),
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-xc",
        "-",
        "-o",
        library,
    ]
    subprocess.run(build, input=EXTENSION, text=True, check=True)
    world.restart(setup("app.py:carelessly") + "\nsqlite_extensions = ['./answer.so']")
    world.do("INSERT INTO plain VALUES (answer())")
    assert world.agent.query("db", "SELECT id, answer() FROM plain")["rows"] == [[42, 42]]
    with pytest.raises(InvalidOperation, match="not authorized"):
        world.agent.query("db", f"SELECT load_extension('{library}')")
    with pytest.raises(InvalidOperation, match="not authorized"):
        world.propose(f"INSERT INTO plain VALUES (load_extension('{library}'))")


def test_a_wrong_setting_is_named(world, app):
    for settings, cause in (
        (setup("app.py:missing"), "no function 'missing'"),
        (setup("missing.py:register"), "missing.py"),
        (setup("no_such_package:register"), "No module named"),
        ("[resources.db]\nsqlite_extensions = ['./missing']", "'./missing', in the settings"),
    ):
        world.restart(settings)
        with pytest.raises(ResourceUnavailable, match=cause):
            gaps(world)
    with pytest.raises(InvalidSettings, match="write package"):
        world.restart(setup("app.py"))
    world.restart(setup())
    assert gaps(world) == []


def test_they_leave_the_policys_version_alone():
    hints = [Hints(), Hints(sqlite_setup="app:register", sqlite_extensions=("vec0",))]
    assert hints[0].model_dump() == hints[1].model_dump()


def test_doctor_says_when_they_are_set_for_another_kind_of_resource():
    settings = Settings(resources={"db": Hints(sqlite_setup="app:register")})
    for dialect, count in (("sqlite", 0), ("postgres", 1)):
        described = {"db": {"dialect": dialect, "collections": []}}
        assert len(list(unused_settings(settings, described))) == count
