"""Every built-in type comes back with the same value, whatever the sessions' settings are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.postgres.session.records import (
    cells_of,
    fingerprint,
    fingerprint_sql,
)
from safety_ledger.infrastructure.resources.sql.operations import Statement

VALUES = {
    "bool": ["t", "f"], "int2": ["-32768"], "int4": ["0"], "int8": ["9223372036854775807"],
    "numeric": ["1.0", "1.00", "NaN", "1e-40", "123456789012345678901234567890.5"],
    "numeric(6,2)": ["1.5"], "money": ["1234.56", "-0.01"],
    "float4": ["0.1", "-0", "Infinity", "1e-45"], "float8": ["0.30000000000000004", "NaN"],
    "text": ["", " ", "NULL", 'a,"b"\\c\n\t\r(', "é😀\u00a0", "\\N", "\\."],
    "varchar(5)": ["ab "], "char(5)": ["ab"], '"char"': ["x", ""], "name": ["a b"],
    "bytea": ["\\x00ff27", ""], "bit(3)": ["101"], "varbit": ["", "1"],
    "date": ["2024-02-03", "0044-03-15 BC", "infinity"], "time": ["24:00", "01:02:03.456789"],
    "timetz": ["01:02:03+05:45"], "timestamp": ["2024-02-03 01:02:03.000001", "-infinity"],
    "timestamptz": ["2024-11-03 01:30:00.123456-04", "1800-01-01 00:00+00", "12024-01-01 0:0+0"],
    "interval": ["1 mon -2 days 03:00:00.5", "-1 year -1 day", "24 hours"],
    "interval day": ["3 days"], "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ["null", '{"a": 1,  "a": 2.0}', '"\\u0000"'], "jsonb": ["null", '{"a": [1.00]}'],
    "jsonpath": ["$.a[*] ? (@ > 1)"], "xml": ["a<b/>c", "<a>&amp;</a>"],
    "inet": ["10.0.0.1", "::1/64"], "cidr": ["10.0.0.0/8"], "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"], "point": ["(0.1,2)"], "line": ["{1,2,3}"],
    "lseg": ["[(0,0),(1,1)]"], "box": ["(1,1),(0,0)"], "path": ["[(0,0),(1,1)]"],
    "polygon": ["((0,0),(1,1),(1,0))"], "circle": ["<(0,0),0.1>"],
    "tsvector": ["'a b':1A 'c''d'"], "tsquery": ["a & !b <-> c"],
    "int4range": ["empty", "[1,)"], "int8range": ["(,)"], "numrange": ["(1.0,2.00]"],
    "tsrange": ["[2024-01-01,2024-01-02)"], "tstzrange": ["[2024-01-01 00:00+02,)"],
    "daterange": ["[2024-02-03,2024-03-02]"], "oid": ["4294967295"], "tid": ["(1,2)"],
    "xid": ["3"], "xid8": ["3"], "cid": ["1"], "pg_lsn": ["16/B374D848"],
    "pg_snapshot": ["10:20:10,14"], "txid_snapshot": ["10:20:"], "refcursor": ["c"],
    "regclass": ["public.other"], "regtype": ["public.mood"], "regproc": ["now"],
    "regconfig": ["english"], "regnamespace": ["public"], "int2vector": ["1 2"],
    "text[]": ['{"a,b",NULL}', '{"NULL",""}', "{}"], "int[]": ["[0:1][2:2]={{1},{NULL}}"],
    "box[]": ["{(1,1),(0,0);(2,2),(0,0)}"], "bytea[]": ['{"\\\\x00"}'], "char(2)[]": ["{a}"],
    "mood": ["so so"], "short": ["ab"], "pair": ["(,)", '("a ""b""",2024-02-03)'],
    "pair[]": ['{"(x,)",NULL}'], "citext": ["MiXed"], "hstore": ['a=>NULL, "b c"=>1'],
}  # fmt: skip


def _script():
    yield """
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('so so'); CREATE DOMAIN short AS varchar(3);
    CREATE TYPE pair AS (a text, b date); CREATE TABLE other (id ltree PRIMARY KEY, n int);
    INSERT INTO other VALUES ('a.b', 1);
    CREATE TABLE things (
        id bigint PRIMARY KEY, tags text[], doc jsonb, data bytea, label text, yes bool,
        archived_at timestamptz
    );
    CREATE TABLE days (day date, code char(3), n int, PRIMARY KEY (day, code));
    INSERT INTO things (id) VALUES (9223372036854775807);
    INSERT INTO days VALUES ('2024-02-03', 'a');
    """
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(VALUES))
    yield f"CREATE TABLE keyed (id int PRIMARY KEY, {columns});"
    for row in range(max(map(len, VALUES.values())) + 1):
        cells = (f"$v${it[row]}$v$" if row < len(it) else "NULL" for it in VALUES.values())
        yield f"INSERT INTO keyed VALUES ({row}, {', '.join(cells)});"
    yield "CREATE TABLE keyless AS TABLE keyed;"


SCRIPT = "".join(_script())
BLANKED = ", ".join(f"c{n} = NULL" for n in range(len(VALUES)))
AWKWARD = (
    "TimeZone = 'America/St_Johns'", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard",
    "extra_float_digits = -10", "bytea_output = escape", "xmloption = document",
    "array_nulls = off", "standard_conforming_strings = off", "quote_all_identifiers = on",
    "client_encoding = LATIN1", "default_transaction_isolation = serializable",
)  # fmt: skip


@pytest.mark.parametrize("table", ["keyed", "keyless"])
@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM {}", f"UPDATE {{}} SET {BLANKED}", "UPDATE {} SET id = id + 100"],
    ids=["delete", "blank", "rekey"],
)
def test_every_value_comes_back(shared, table, statement):
    shared.round_trip(statement.format(table))


def test_undo_under_other_settings_gives_identical_values(guarded):
    db = guarded(SCRIPT)
    before = db.dump()
    first = db.do("DELETE FROM keyed")
    db.write(";".join(f"ALTER DATABASE {db.name} SET {setting}" for setting in AWKWARD))
    db.resource.close()
    db.guard(db.config.home)
    second = db.do("UPDATE keyless SET id = id + 100")
    assert db.query("SELECT '\\' AS a, '2024-02-03'::date")["rows"] == [["\\", "2024-02-03"]]
    db.undo(second)
    db.undo(first)
    assert db.dump() == before


def test_a_statement_cannot_change_how_its_rows_are_captured(shared):
    settings = (
        "set_config('extra_float_digits', '-10', false) || set_config('DateStyle', 'German', "
    )
    shared.round_trip(f"DELETE FROM keyed WHERE {settings} false) <> ''")


def test_a_value_that_is_equal_but_spelt_differently_is_a_change(shared):
    column = f"c{list(VALUES).index('numeric')}"
    assert shared.round_trip(f"UPDATE keyed SET {column} = 1.00 WHERE id < 2") == {
        "keyed": (0, 1, 0)
    }


def test_a_key_of_an_extensions_type_is_found(shared):
    shared.round_trip("UPDATE other SET n = 2")


def test_select_gives_the_same_cells_as_images(shared):
    [batch] = shared.preview("DELETE FROM keyed").effect.batches()
    rows = shared.resource.select(Statement("SELECT * FROM keyed ORDER BY id"))
    images = sorted(before for _, before, _ in batch.changes)
    by_path = {1 + list(VALUES).index(kind) for kind in ("regclass", "regtype")}
    for row, image in zip(rows, images, strict=True):
        assert {n for n, cell in enumerate(row) if cell != image[n]} <= by_path


def test_update_gives_each_value_the_type_of_its_column(shared):
    values = {
        "tags": ["a,b", None, 'c"\\'], "doc": [1, {"a": None}], "data": {"base64": "AP8n"},
        "label": 5, "yes": True,
    }  # fmt: skip
    params = {"table": "public.things", "ids": ["9223372036854775807"], "set": values}
    effect = shared.do(Operation("update", params))
    assert shared.rows("SELECT tags, doc, data, label, yes FROM things") == [
        (["a,b", None, 'c"\\'], [1, {"a": None}], b"\x00\xff'", "5", True)
    ]
    shared.undo(effect)


def test_a_previews_key_works_as_an_id(shared):
    [batch] = shared.preview("DELETE FROM days").effect.batches()
    delete = Operation("delete", {"table": "days", "ids": [batch.changes[0][0]]})
    assert shared.round_trip(delete) == {"days": (0, 0, 1)}


def test_archive_sets_the_time(shared):
    archive = Operation("archive", {"table": "things", "ids": [2**63 - 1]})
    assert shared.round_trip(archive) == {"things": (0, 1, 0)}


@given(st.lists(st.none() | st.text('a ,"\\()\n\x0b\x1f\x85é', max_size=5), min_size=1, max_size=5))
def test_records_are_read_and_named_as_postgresql_writes_them(shared, cells):
    row = "ROW(" + ", ".join("NULL" if it is None else f"$v${it}$v$" for it in cells) + ")::text"
    [(record, name)] = shared.rows(f"SELECT {row}, {fingerprint_sql(row)}")
    assert cells_of(record) == cells
    assert fingerprint(cells) == name
