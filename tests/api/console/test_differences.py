import pytest

from safety_ledger.api.console.differences import tables, value_of
from safety_ledger.api.console.reach import reach
from safety_ledger.api.console.rendering import _visible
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
    assert shown.old != shown.new


def test_text_of_several_lines_is_compared_by_line():
    assert cell("a\nb\n-- c", "a\nB\n-- c").lines == [
        (" ", "a"),
        ("-", "b"),
        ("+", "B"),
        (" ", "-- c"),
    ]


def test_a_value_that_is_cut_says_so():
    assert value_of("x" * 5_000).cut == "characters 1 to 4,000 of 5,000"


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
