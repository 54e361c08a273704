import pytest

from safety_ledger.domain import errors


def test_it_gives_columns_and_rows_as_json(world, shop):
    result = world.agent.query(
        "db", "\ufeffSELECT id, x'00ff' b, 9e999 f FROM orders WHERE id = ?;", parameters=[10]
    )
    assert result == {
        "columns": ["id", "b", "f"],
        "rows": [[10, {"base64": "AP8="}, {"float": "inf"}]],
        "truncated": False,
    }
    assert world.agent.query("db", "SELECT * FROM other")["columns"] == ["id", "note"]
    assert world.agent.query("db", "SELECT name FROM pragma_table_info('other')")["rows"] == [
        ["id"],
        ["note"],
    ]


@pytest.mark.parametrize(("asked", "given"), [(None, 1_000), (5, 5), (10**9, 10_000)])
def test_it_is_bounded(world, shop, asked, given):
    endless = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    result = world.agent.query("db", endless, max_rows=asked)
    assert (len(result["rows"]), result["truncated"]) == (given, True)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM orders RETURNING *",
        "WITH d AS (DELETE FROM orders RETURNING 1) SELECT * FROM d",
        "WITH d AS (SELECT 1) DELETE FROM orders",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "PRAGMA user_version = 1",
        "SELECT * FROM pragma_optimize",
        "VACUUM INTO '{folder}/copy.db'",
        "ATTACH '{folder}/copy.db' AS copy",
        "SELECT load_extension('{folder}/missing')",
    ],
)
def test_it_can_write_nothing(world, shop, tmp_path, statement):
    before = shop.path.read_bytes()
    with pytest.raises(errors.InvalidOperation):
        world.agent.query("db", statement.format(folder=tmp_path))
    assert shop.path.read_bytes() == before
    assert not (tmp_path / "copy.db").exists()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT count(*) FROM CUSTOMERS",
        "SELECT 1 FROM orders WHERE EXISTS (SELECT 1 FROM customers)",
        "WITH orders AS (SELECT * FROM customers) SELECT * FROM orders",
        "WITH logged AS (SELECT * FROM customers) SELECT * FROM logged",
        "SELECT * FROM names",
    ],
)
def test_a_scope_holds_however_the_table_is_reached(world, shop, statement):
    shop.write(
        "CREATE VIEW names AS SELECT name FROM customers;"
        "CREATE TRIGGER logged AFTER INSERT ON other BEGIN SELECT 1; END"
    )
    grant = {"resource": "db", "permissions": ["read", "write"], "scope": ["o*", "names"]}
    scoped = world.principal("scoped", grants=[grant])
    assert scoped.query("db", "SELECT count(*) FROM orders")["rows"] == [[3]]
    with pytest.raises(errors.Forbidden, match="customers"):
        scoped.query("db", statement)
    copy = scoped.propose(
        "db", "sql", {"statement": f"INSERT INTO other (note) SELECT count(*) FROM ({statement})"}
    )
    assert (copy.status, copy.validation.overridable) == ("blocked", False)


def test_tables_that_differ_in_the_case_of_an_accented_letter_have_their_own_scopes(world, guard):
    guard("CREATE TABLE Ärzte (id); CREATE TABLE ärzte (id); INSERT INTO Ärzte VALUES (1)")
    grant = {"resource": "db", "permissions": ["read"], "scope": ["ärzte"]}
    scoped = world.principal("scoped", grants=[grant])
    assert scoped.query("db", "SELECT count(*) FROM äRZTE")["rows"] == [[0]]
    with pytest.raises(errors.Forbidden, match="Ärzte"):
        scoped.query("db", "SELECT id FROM Ärzte")
