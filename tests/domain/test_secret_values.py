import pytest

from safety_ledger.domain.secret_columns import SecretColumns
from safety_ledger.domain.secret_values import Hiding


@pytest.mark.parametrize(
    ("statement", "parameters", "expected"),
    [
        ("UPDATE users SET pw = crypt('it''s', salt('bf')), name = 'n'", None, ["it's", "bf"]),
        ('UPDATE users SET name = $2, "PW" = $1::text WHERE id = 7', ["a", "b"], ["a"]),
        ("DELETE FROM users WHERE name = %s AND pw IN (%s, $$b$$)", ["n", "a"], ["a", "b"]),
        ("UPDATE users SET pw = :new -- 'no'\nWHERE name = 'n'", {"new": "a"}, ["a"]),
        ("INSERT INTO users (id, pw) VALUES (1, f('a', 'b')), (2, ?)", ["c"], ["a", "b", "c"]),
        ("UPDATE users SET (pw, name) = ('a', 'n') WHERE id IN (1, 2)", None, ["a"]),
        ("UPDATE users SET pw = NULL WHERE seen < '2020-01-01'", None, []),
        ("UPDATE notes SET body = 'pw', n = 'other'", None, []),
        ("UPDATE vault SET body = 'a'", None, ["a"]),
    ],
)
def test_only_what_is_given_for_a_secret_column_is_found(statement, parameters, expected):
    params = {"statements": [{"statement": statement, "parameters": parameters}]}
    assert {*SecretColumns(["users.pw", "vault.*"]).given_in(params)} == {*expected}


def test_the_longest_value_is_hidden_whole():
    hide = Hiding(["abcd", "abcdef", 12345, "ab"])
    assert hide({"a": ["ab abcdef abcd", 12345]}) == {"a": ["ab (secret) (secret)", "(secret)"]}
