import pytest

from safety_ledger.infrastructure.resources.sql.dialect import POSTGRES, SQLITE
from safety_ledger.infrastructure.resources.sql.filters import is_constant, may_be_trivial
from safety_ledger.infrastructure.resources.sql.outline import outline_of

TABLES = ["t", "T t", "sales.orders", "orders", "Ärzte", "ärzte"]


@pytest.mark.parametrize(
    ("dialect", "sql", "verb", "table", "one_table"),
    [
        (SQLITE, "\ufeff; delete from main.[t T]", "DELETE", "T t", True),
        (SQLITE, "UPDATE OR REPLACE `T` SET a = 1, b = :from", "UPDATE", "t", True),
        (SQLITE, "UPDATE 't' SET a = b IS DISTINCT FROM c", "UPDATE", "t", True),
        (SQLITE, "UPDATE t SET a = o.a FROM orders o WHERE o.id = t.id", "UPDATE", "t", False),
        (SQLITE, "DELETE FROM ÄRZTE", "DELETE", "Ärzte", True),
        (SQLITE, "DELETE FROM 'Ärzte'", "DELETE", "Ärzte", True),
        (SQLITE, 'DELETE FROM "äRZTE"', "DELETE", "ärzte", True),
        (SQLITE, "REPLACE INTO t VALUES (1)", "REPLACE", "t", True),
        (SQLITE, "WITH RECURSIVE n(i) AS (SELECT 1) DELETE FROM t", "DELETE", "t", True),
        (POSTGRES, '/* /* UPDATE x */ */ DELETE FROM ONLY "T t"', "DELETE", "T t", True),
        (POSTGRES, "DELETE FROM Public.Orders", "DELETE", "orders", True),
        (POSTGRES, "DELETE FROM sales.orders USING t", "DELETE", "sales.orders", False),
        (POSTGRES, "DELETE FROM other.orders", "DELETE", None, True),
        (POSTGRES, "WITH d AS (DELETE FROM orders) DELETE FROM t", "DELETE", "t", False),
        (POSTGRES, "WITH d AS (DELETE FROM t) SELECT 1", "SELECT", None, False),
        (POSTGRES, "TRUNCATE TABLE t RESTART IDENTITY", "TRUNCATE", "t", True),
        (POSTGRES, "TRUNCATE t, orders", "TRUNCATE", "t", False),
        (POSTGRES, "DROP INDEX t", "DROP", None, True),
        (POSTGRES, "DROP", "DROP", None, True),
    ],
)
def test_the_verb_and_the_table(dialect, sql, verb, table, one_table):
    outline = outline_of(sql, dialect)
    assert (outline.verb, outline.table_among(TABLES), outline.one_table) == (
        verb,
        table,
        one_table,
    )


@pytest.mark.parametrize(
    ("dialect", "sql", "narrowed"),
    [
        (SQLITE, "DELETE FROM t -- WHERE a", "DELETE FROM t WHERE k -- WHERE a"),
        (
            SQLITE,
            "DELETE FROM t WHERE a OR b /* open",
            "DELETE FROM t WHERE (a OR b) AND k /* open",
        ),
        (
            SQLITE,
            "UPDATE t SET a = '\\', b = :where;",
            "UPDATE t SET a = '\\', b = :where WHERE k;",
        ),
        (SQLITE, "DELETE FROM t ORDER BY a LIMIT 2", "DELETE FROM t WHERE k ORDER BY a LIMIT 2"),
        (POSTGRES, "UPDATE t SET a = $x$ WHERE $x$", "UPDATE t SET a = $x$ WHERE $x$ WHERE k"),
        (
            POSTGRES,
            "UPDATE t SET a = E''\n'\\' WHERE'",
            "UPDATE t SET a = E''\n'\\' WHERE' WHERE k",
        ),
        (POSTGRES, "UPDATE t SET a = $€$ WHERE $€$", "UPDATE t SET a = $€$ WHERE $€$ WHERE k"),
        (POSTGRES, r"UPDATE t SET a = E'\' WHERE'", r"UPDATE t SET a = E'\' WHERE' WHERE k"),
        (
            POSTGRES,
            "DELETE FROM t WHERE t.limit > $1",
            "DELETE FROM t WHERE (t.limit > $1) AND k",
        ),
    ],
)
def test_narrowing_leaves_the_rest_as_it_was_written(dialect, sql, narrowed):
    assert outline_of(sql, dialect).narrowed("k") == narrowed


@pytest.mark.parametrize(
    ("condition", "kind"),
    [
        ("1 = 1", "constant"),
        ("'a' <> ? AND NOT FALSE", "constant"),
        ("id = 5 OR (1)", "for show"),
        ("t.id = t.id", "for show"),
        ("t.id > 0 AND name LIKE '%'", "for show"),
        ("id >= -1", "for show"),
        ("id IS NOT NULL", "for show"),
        ("status <> 'none'", "for show"),
        ("id IN (SELECT id FROM t)", "for show"),
        ("status = 'cold'", "real"),
        ("1 = 1 AND status = 'cold'", "real"),
        ("id IN (1, 2) OR id = 3", "real"),
        ("id BETWEEN 1 AND 50", "real"),
        ("seen < '2020-01-01'", "real"),
        ("name LIKE 'a%'", "real"),
        ("id IN (SELECT id FROM t WHERE a)", "real"),
    ],
)
def test_a_filter_is_real_only_if_it_says_which_rows_are_meant(condition, kind):
    tokens = outline_of(f"DELETE FROM t WHERE {condition}", SQLITE).condition
    assert (is_constant(tokens), may_be_trivial(tokens)) == (kind == "constant", kind != "real")
