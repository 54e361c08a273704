"""Each alternative and each unticked row, taken through the gate and checked in the database."""

from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.domain.errors import InvalidOperation, InvalidRequest

COLD = "DELETE FROM contacts WHERE status = 'cold'"
ITEMS = """CREATE TABLE items (id INTEGER PRIMARY KEY, kind TEXT, n INTEGER {more});
INSERT INTO items (id, kind, n) VALUES (1, 'a', 0), (2, 'a', 0), (3, 'b', 0), (4, 'c', 0)"""


def offered(action):
    return [alternative.action for alternative in action.validation.alternatives]


def run(world, action):
    assert world.approve(action).status == "executed"


@pytest.mark.parametrize(
    ("column", "settings", "archived"),
    [
        ("archived BOOLEAN DEFAULT FALSE", "", "archived"),
        ("is_archived INTEGER DEFAULT 0", "", "is_archived = 1"),
        ("deleted_at TIMESTAMP", "", "deleted_at IS NOT NULL"),
        (
            "gone DATE, archived INT",
            "resources.db.archive_columns.'it*' = 'gone'",
            "gone IS NOT NULL",
        ),
    ],
)
def test_archive_sets_the_tables_own_column(world, database, column, settings, archived):
    db = database(ITEMS.format(more=f", {column}"))
    world.restart(settings)
    action = world.propose("DELETE FROM items WHERE kind = 'a'")
    run(world, world.reviewer.edit(action.id, alternative="archive"))
    assert (db.ids("items", archived), db.ids("items")) == ([1, 2], [1, 2, 3, 4])


def test_with_no_column_to_archive_in_only_trying_it_names_the_setting(world, database):
    database(ITEMS.format(more=""))
    action = world.propose("DELETE FROM items WHERE kind = 'a'")
    assert offered(action) == ["schedule"]
    assert "settings" not in action.validation.reasoning
    with pytest.raises(InvalidOperation, match=r"\[resources.db\] archive_columns"):
        world.agent.propose("db", "archive", {"table": "items", "ids": [1]})


def test_soft_delete_archives_now_and_leaves_a_delete_for_later(world, crm):
    db = crm(deals=(), notes=(), tasks=())
    run(world, world.reviewer.edit(world.propose(COLD).id, alternative="soft_delete"))

    assert db.ids("contacts", "archived_at IS NOT NULL") == [*range(1, 51)]
    [later] = world.reviewer.actions(status=["pending", "approved"])
    assert later.preview.changes[0].deleted == 50
    assert abs(later.not_before - datetime.now(UTC) - timedelta(days=30)) < timedelta(hours=1)


def test_schedule_changes_nothing_yet(world, crm):
    db = crm(deals=(), notes=(), tasks=())
    later = world.approve(world.reviewer.edit(world.propose(COLD).id, alternative="schedule"))
    assert (later.status, len(db.ids("contacts"))) == ("approved", 60)
    assert abs(later.not_before - datetime.now(UTC) - timedelta(days=1)) < timedelta(hours=1)


def test_delete_takes_the_place_of_truncate(world, database):
    db = database(ITEMS.format(more=""))
    action = world.propose("truncate table ITEMS;")
    [risk] = action.validation.risks
    assert (risk.category, risk.affected_count) == ("irreversible", 4)
    assert offered(action) == ["delete_rows"]
    assert offered(world.propose("DROP TABLE items")) == []

    run(world, world.reviewer.edit(action.id, alternative="delete_rows"))

    assert db.ids("items") == []
    world.roll_back()
    assert db.ids("items") == [1, 2, 3, 4]


STATEMENTS = [
    ("DELETE FROM items WHERE kind = 'a' OR kind = 'b'", None),
    ("DELETE FROM items AS i WHERE i.kind IN ({1}, {2}) RETURNING id;", ["a", "b"]),
    ("/* WHERE */ DELETE FROM items WHERE id < 4 -- the old ones", None),
    ("WITH old AS (SELECT id FROM items WHERE id < {1}) DELETE FROM items "
     "WHERE id IN (SELECT id FROM old)", [4]),
    ("UPDATE items SET n = {1}, kind = ' WHERE ' WHERE id <= {2}", [7, 3]),
    ("UPDATE items SET n = (SELECT max(id) FROM items WHERE id < 9) WHERE id <> 4", None),
]  # fmt: skip


@pytest.mark.parametrize(("statement", "parameters"), STATEMENTS)
def test_an_unticked_row_is_left_alone(world, database, statement, parameters):
    db = database(ITEMS.format(more=""))
    marks = ["", "?", "?"] if db.engine == "sqlite" else ["", "$1", "$2"]
    action = world.propose(statement.format(*marks), parameters=parameters)
    run(world, world.reviewer.edit(action.id, exclude=["2"]))
    assert db.ids("items", "n = 0") == [2, 4]


@pytest.mark.parametrize(("statement", "parameters"), STATEMENTS[:4])
def test_a_stopped_delete_is_narrowed_however_it_is_spelt(world, database, statement, parameters):
    db = database(
        ITEMS.format(more="")
        + "; CREATE TABLE uses (item INT REFERENCES items); INSERT INTO uses VALUES (2), (4)"
    )
    marks = ["", "?", "?"] if db.engine == "sqlite" else ["", "$1", "$2"]
    action = world.propose(statement.format(*marks), parameters=parameters)
    run(world, world.reviewer.edit(action.id, alternative="only_safe"))
    assert db.ids("items") == [2, 4]


def test_keys_stay_text_however_awkward(world, database):
    keys = ["it's", "100%s", "$1 ? :a", "a\\", '"]; DELETE FROM tags --']
    rows = ", ".join("('{}', 1, 0)".format(key.replace("'", "''")) for key in keys)
    db = database(
        f"CREATE TABLE tags (a TEXT, b INT, n INT, PRIMARY KEY (a, b));"
        f"INSERT INTO tags VALUES {rows}"
    )
    mark = "?" if db.engine == "sqlite" else "$1"
    action = world.propose(f"UPDATE tags SET n = {mark}", parameters=[1])
    [spared] = [it.key for it in world.reviewer.changes(action.id) if it.before["a"] == "it's"]
    run(world, world.reviewer.edit(action.id, exclude=[spared]))
    assert db.column("SELECT a FROM tags WHERE n = 0") == ["it's"]


def test_a_keyed_operation_never_widens_to_rows_that_it_only_cascades_to(world, database):
    db = database(ITEMS.format(more=", parent INT REFERENCES items ON DELETE CASCADE"))
    db.write("UPDATE items SET parent = 2 WHERE id = 3")
    action = world.agent.propose("db", "delete", {"table": "items", "ids": [1, "2"]})
    run(world, world.reviewer.edit(action.id, exclude=["2"]))
    assert db.ids("items") == [2, 3, 4]


def test_rows_cannot_be_unticked_from_a_join_or_an_insert(world, database):
    database(ITEMS.format(more=""))
    for statement in (
        "UPDATE items SET n = o.id FROM items o WHERE o.id = items.id + 1",
        "INSERT INTO items (id) VALUES (8), (9)",
    ):
        with pytest.raises(InvalidRequest, match="Edit its parameters"):
            world.reviewer.edit(world.propose(statement).id, exclude=["1"])


@pytest.mark.parametrize("engine", ["postgresql"])
def test_percent_signs_in_keys_survive_percent_style_parameters(world, database):
    db = database(r"""CREATE TABLE tags (id TEXT PRIMARY KEY, a TEXT, n INT);
        INSERT INTO tags (id) VALUES ('a%%'), ('a%'), ('\''%%')""")
    action = world.propose("UPDATE tags SET a = '5%%', n = %s", parameters=[1])
    run(world, world.reviewer.edit(action.id, exclude=["a%"]))
    assert db.ids("tags", "a = '5%'") == ["\\'%%", "a%%"]


@pytest.mark.parametrize("engine", ["postgresql"])
def test_schemas_and_partitions_are_archived_in_the_right_table(world, database):
    db = database(
        ITEMS.format(more=", archived_at TIMESTAMP")
        + """; CREATE SCHEMA sales;
        CREATE TABLE sales.items (id INT PRIMARY KEY, archived_at DATE) PARTITION BY RANGE (id);
        CREATE TABLE sales.low PARTITION OF sales.items FOR VALUES FROM (0) TO (2);
        CREATE TABLE sales.high PARTITION OF sales.items DEFAULT;
        INSERT INTO sales.items VALUES (1), (2), (3)"""
    )
    action = world.propose("DELETE FROM Sales.Items WHERE id < 3")
    run(world, world.reviewer.edit(action.id, alternative="archive"))
    assert db.ids("sales.items", "archived_at IS NOT NULL") == [1, 2]
    assert db.ids("items", "archived_at IS NOT NULL") == []
