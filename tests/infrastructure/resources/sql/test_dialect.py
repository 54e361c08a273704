import pytest

from safety_ledger.infrastructure.resources.sql.dialect import POSTGRES, SQLITE


@pytest.mark.parametrize(
    ("dialect", "sql", "values"),
    [
        (POSTGRES, "A /* x /* y */ ; */ b", ["a", "b"]),
        (SQLITE, "A /* x /* y */ ; b", ["a", ";", "b"]),
        (POSTGRES, '"A""b" Ü', ['A"b', "Ü"]),
        (SQLITE, '"A""b" [C "d] `E``f`', ['a"b', 'c "d', "e`f"]),
        (POSTGRES, "$a$ ; $b$ $a$ x", ["$a$ ; $b$ $a$", "x"]),
        (POSTGRES, "1, E'\\'; ' x", ["1", ",", "E'\\'; '", "x"]),
        (POSTGRES, "e'a'\n'\\'; ' x", ["e'a'\n'\\'; '", "x"]),
        (POSTGRES, "1from a[1:f(2)]", ["1", "from", "a", "[", "1", ":", "f", "(", "2", ")", "]"]),
        (POSTGRES, "0x1F = 1_000", ["0x1F", "=", "1_000"]),
        (POSTGRES, "0xf$a$ ; $a$", ["0", "xf$a$", ";", "$a$"]),
        (SQLITE, "(1, 'a;', 2.5) x'00'", ["(", "1, 'a;', 2.5", ")", "x'00'"]),
        (POSTGRES, "a 'never; closed", ["a", "'never; closed"]),
        (SQLITE, "\ufeffa -- b;\nc", ["a", "c"]),
    ],
)
def test_quotes_and_comments_end_where_the_engine_ends_them(dialect, sql, values):
    assert [token.value for token in dialect.tokens(sql)] == values


def test_a_list_gives_each_of_its_strings():
    [token] = POSTGRES.tokens("'it''s', 2, 'now'")
    assert token.strings() == ["it's", "now"]


def test_a_placeholder_is_not_taken_for_a_keyword():
    tokens = POSTGRES.first_statement(";a = :limit, %(where)s; b")
    assert [token.keyword for token in tokens] == ["a", "=", "", ",", ""]
