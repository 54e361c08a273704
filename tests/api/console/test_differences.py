import pytest

from safety_ledger.api.console.differences import tables
from safety_ledger.api.console.reach import reach
from safety_ledger.api.console.rendering import _visible
from safety_ledger.api.console.values import BRIEF, change_of, value_of
from safety_ledger.application.messages.answers import ChangeAnswer, Count


def cell(old, new):
    before, after = {"id": 1, "same": 0, "it": old}, {"id": 1, "same": 0, "it": new}
    change = ChangeAnswer(collection="t", key="1", kind="updated", before=before, after=after)
    [table] = tables([change])
    assert table.columns == ["id", "it", "same"]
    return table.rows[0].cells[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (None, "NULL"),
        ("", "empty"),
        (1, "1"),
        (1, 1.0),
        ("x" * 9_000 + "a", "x" * 9_000 + "b"),
        ({"base64": "A" * 40}, {"base64": "A" * 39 + "B"}),
    ],
    ids=lambda it: repr(it)[:12],
)
def test_values_that_differ_never_look_alike(old, new):
    shown = cell(old, new)
    assert shown.diff.places if shown.diff else shown.old != shown.new


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("Ann", "Ann ", "Ann → Ann·"),
        ("a b", "a  b", "a b → a··b"),
        ("a b", "a\xa0b", "a b → a\\xa0b"),
        ("", " ", "empty → ·"),
        (None, "NULL", 'NULL → "NULL"'),
        ("NULL", '"NULL"', '"NULL" → "\\"NULL\\""'),
        ("caf\xe9", "cafe\u0301", "caf\\xe9 → cafe\\u0301"),
    ],
)
def test_what_would_be_drawn_alike_is_spelt_out(old, new, shown):
    changed = cell(old, new)
    assert f"{changed.old} → {changed.new}" == shown


def test_a_text_that_is_too_long_to_compare_in_the_queue_says_so():
    shown = change_of("a" * 30_000, "b", BRIEF)
    assert str(shown.diff) == "Not shown: a change to a long text, from 30,000 characters to 1."


def test_a_value_that_is_cut_says_so():
    assert value_of("x" * 5_000).cut == "Not shown: 1,000 more characters."


def test_the_reach_follows_references_and_hangs_the_rest_from_the_target():
    counts = [Count(collection=name, inserted=0, updated=0, deleted=1) for name in "acbd"]
    described = {
        "collections": [
            {"name": child, "references": [{"table": parent, "columns": [f"{parent}_id"]}]}
            for child, parent in ("ac", "ba", "cb")
        ]
    }

    def drawn(node):
        return node.count.collection, node.through, [drawn(it) for it in node.children]

    b = ("b", "a_id", [("c", "b_id", [])])
    assert drawn(reach(counts, described)) == ("a", "", [b, ("d", "", [])])


def test_every_character_that_sets_a_direction_or_hides_is_spelt_out():
    hidden = "\u200e\u200f\u061c\u202a\u202e\u2066\u2069\xad\u200b\u2060\ufeff"
    assert _visible(hidden) == ascii(hidden)[1:-1]
