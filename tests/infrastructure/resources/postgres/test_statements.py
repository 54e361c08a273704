"""What is refused, and how parameters are bound."""

import pytest

from safety_ledger.application.ports.resource import NotPreviewable
from safety_ledger.domain.errors import InvalidOperation, TooLarge
from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.sql.dialect import POSTGRES

SCRIPT = """
CREATE TABLE t (id int PRIMARY KEY, name text CHECK (name <> 'bad'), doc jsonb, tags text[]);
CREATE TABLE held (t int REFERENCES t); CREATE TABLE soon (t int REFERENCES t INITIALLY DEFERRED);
INSERT INTO t VALUES (1, 'one', '{"k": 1}', '{a,b}'), (2, '50%', '{}', '{}'), (3, 'x', '{}', '{}');
INSERT INTO held VALUES (2); INSERT INTO soon VALUES (3);
CREATE TABLE keyless (n int);
CREATE TABLE legacy (id int PRIMARY KEY, n int, t int); INSERT INTO legacy VALUES (1, -1, NULL),
    (2, 1, 99), (3, 1, NULL);
ALTER TABLE legacy ADD CHECK (n > 0) NOT VALID, ADD FOREIGN KEY (t) REFERENCES t NOT VALID;
"""


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("SELECT 1; COMMIT; DELETE FROM t", "several statements"),
        ("DELETE FROM keyless; DELETE FROM t", "several statements"),
        ("UPDATE t SET name = E'\\''; DELETE FROM t --'", "several statements"),
        ("UPDATE t SET name = E'a'\n'\\''; DELETE FROM t --'", "several statements"),
        ("UPDATE t SET name = '\\'; DELETE FROM t --'", "several statements"),
        ("DELETE FROM t /* /* */ */; COMMIT", "several statements"),
        ("DELETE FROM t --\r; COMMIT", "several statements"),
        ("COMMIT", "COMMIT is not allowed"),
        ("begin", "BEGIN is not allowed"),
        ("SET ROLE postgres", "SET is not allowed"),
        ("COPY t FROM STDIN", "COPY is not allowed"),
        ("DO $$ BEGIN DELETE FROM t; END $$", "DO is not allowed"),
        ("CALL anything()", "CALL is not allowed"),
        ("EXPLAIN ANALYZE DELETE FROM t", "EXPLAIN is not allowed"),
        ("SELECT * FROM t", "changes no table"),
        (" ; -- nothing", "empty"),
        ("DELET FROM t", "cannot start with 'delet'"),
        ("DELETE FROM t WHERE", "syntax error"),
        ("DELETE FROM t WHERE name = 'open", "unterminated"),
        ("DELETE FROM nowhere", '"nowhere" does not exist'),
        ("UPDATE t SET nmae = 1", '"nmae"'),
        ("UPDATE t SET name = 'bad'", "check constraint"),
        ("INSERT INTO t VALUES (1)", "duplicate key"),
        ("INSERT INTO held VALUES (9)", "foreign key"),
        ("INSERT INTO soon VALUES (9)", "foreign key"),
        ("UPDATE t SET id = 9 WHERE id = 2", "foreign key"),
        ("DELETE FROM t WHERE id = $1", "takes 1, and 0 were given"),
    ],
)
def test_an_invalid_statement_is_refused_with_its_cause(shared, statement, words):
    assert words in shared.refusal(statement, InvalidOperation).detail


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DROP TABLE t", "irreversible"),
        ("/* tidy */ truncate t CASCADE", "irreversible"),
        ("ALTER TABLE t DISABLE TRIGGER ALL", "irreversible"),
        ("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END", "irreversible"),
        ("GRANT ALL ON t TO PUBLIC", "irreversible"),
        ("SELECT * INTO TEMP copy FROM t", "irreversible"),
        ("DELETE FROM t WHERE id = 2", "linked"),
        ("DELETE FROM t WHERE id = 3", "linked"),
        ("DELETE FROM legacy WHERE id = 1", "uncapturable"),
        ("UPDATE legacy SET n = 5 WHERE id = 1", "uncapturable"),
        ("DELETE FROM legacy WHERE id = 2", "uncapturable"),
    ],
)
def test_what_could_not_be_undone_has_no_preview(shared, statement, cause):
    assert shared.refusal(statement, NotPreviewable).cause == cause


def test_rows_that_undo_can_restore_are_not_held_up_by_a_not_valid_constraint(shared):
    shared.round_trip("DELETE FROM legacy WHERE id = 3")
    shared.round_trip("UPDATE legacy SET n = 2 WHERE id = 2")


@pytest.mark.parametrize(
    ("statement", "parameters", "name"),
    [
        ("UPDATE t SET name = $2 WHERE id = $1", [1, "it's; --"], "it's; --"),
        ("UPDATE t SET name = $2 WHERE id = $1", {"1": 1, "2": "b"}, "b"),
        ("UPDATE t SET name = %s WHERE id = %s", ["%s ?", "1"], "%s ?"),
        ("UPDATE t SET name = '%s ?' || %s WHERE id % 3 = 1", ["!"], "%s ?!"),
        ("UPDATE t SET name = '5%%' || %s WHERE id %% 3 = 1", ["!"], "5%!"),
        ("UPDATE t SET name = %s WHERE name LIKE 'o%' AND doc ? 'k'", ["b"], "b"),
        ("UPDATE t SET name=? WHERE id IN (?,?)", [7, 1, 9], "7"),
        ("UPDATE t SET name = ? WHERE doc ? ? AND doc ?| '{k}' AND doc @? '$.k'", ["b", "k"], "b"),
        ("UPDATE t SET name = ?||? WHERE id BETWEEN ? AND ?", ["a", "b", 0, 1], "ab"),
        ("UPDATE t SET name = %(n)s || %(n)s WHERE id = %(id)s", {"n": "a", "id": 1}, "aa"),
        ("UPDATE t SET name = :n::text || ':id' WHERE id=:id", {"n": 2, ":id": 1}, "2:id"),
        ("UPDATE t SET name = (tags[1:id])[1] || (tags[:id])[1] || :n", {"n": "!"}, "aa!"),
        ("UPDATE t SET name = '100%s' WHERE doc ? 'k' AND id %2 = 1", None, "100%s"),
        ("UPDATE t SET name = $a$;$$'$a$ WHERE id = 1; -- done", [], ";$$'"),
        ("\ufeffUPDATE t\r\nSET name = 'é' -- note\r\nWHERE id = 1;\r\n", None, "é"),
        ("UPDATE t SET name = 'b' WHERE id = ANY(%s)", [[1, 9]], "b"),
        ("UPDATE t SET name = 'b' WHERE id IN %s", [[1, 9]], "b"),
        ("UPDATE t SET name = 'b' WHERE id NOT IN (:ids)", {"ids": [2, 3]}, "b"),
        ("UPDATE t SET name = 'b' WHERE tags = $1 AND '[1]'::jsonb = $2", [["a", "b"], [1]], "b"),
        ("UPDATE t SET name = 'b' WHERE doc @> ? AND id < ? AND ?", [{"k": 1}, 1.5, True], "b"),
        ("UPDATE t SET name = encode(?, 'hex') WHERE id = 1", [{"base64": "AP8="}], "00ff"),
        ("UPDATE t SET name = ? WHERE id = 1", [None], None),
    ],
)
def test_parameters_are_bound_as_models_write_them(shared, statement, parameters, name):
    effect = shared.do(statement, parameters)
    assert shared.one("SELECT name FROM t WHERE id = 1") == name
    shared.undo(effect)


@pytest.mark.parametrize(
    ("statement", "parameters", "words"),
    [
        ("DELETE FROM t WHERE id = ?", [1, 2], "takes 1, and 2 were given"),
        ("DELETE FROM t", [1], "takes 0, and 1 were given"),
        ("DELETE FROM t WHERE id = :id", {"di": 1}, "needs the parameter 'id'"),
        ("DELETE FROM t", {"id": 1}, "uses none of them"),
        ("DELETE FROM t WHERE id = $1", ["one"], "invalid input syntax"),
        ("DELETE FROM t WHERE nope = ANY($1)", [[1]], '"nope"'),
    ],
)
def test_parameters_that_do_not_fit_are_refused(shared, statement, parameters, words):
    assert words in shared.refusal(statement, InvalidOperation, parameters).detail


def test_an_id_stays_text(shared):
    delete = Operation("delete", {"table": "t", "ids": ["1') OR ('1' = '1"]})
    assert "invalid input syntax" in shared.refusal(delete, InvalidOperation).detail


def test_a_table_with_no_key_has_no_ids(shared):
    delete = Operation("delete", {"table": "keyless", "ids": [1]})
    assert "no primary key" in shared.refusal(delete, InvalidOperation).detail


def test_the_server_refuses_a_second_statement_that_the_lexer_let_by(shared, monkeypatch):
    from safety_ledger.infrastructure.resources.postgres.statements import vetting

    monkeypatch.setattr(vetting, "one_statement", lambda it: list(POSTGRES.tokens(it)))
    refusal = shared.refusal("DELETE FROM held; COMMIT", InvalidOperation)
    assert "multiple commands" in refusal.detail


def test_an_action_is_limited_in_rows(guarded):
    db = guarded("CREATE TABLE t AS SELECT generate_series(1, 50) n", items_per_action=10)
    for statement in ("DELETE FROM t", "DELETE FROM t WHERE n <= 11"):
        assert "more than 10 rows" in db.refusal(statement, TooLarge).detail
    assert db.round_trip("DELETE FROM t WHERE n <= 10") == {"t": (0, 0, 10)}
