import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safety_ledger.application.review import text_places
from safety_ledger.application.review.diffs import compare

ALL = 10**9


def told(old, new, budget=ALL):
    return str(compare(old, new, budget)).splitlines()


def test_each_changed_line_is_shown_with_its_number_and_context():
    old = [f"line {n}\n" for n in range(1, 2_001)]
    new = [*old[:699], "line seven hundred\n", *old[700:1399], *old[1400:]]
    assert told("".join(old), "".join(new)) == [
        *(" 698 line 698", " 699 line 699", "-700 line [-700-]", "+700 line {+seven hundred+}"),
        *(" 701 line 701", " 702 line 702", " 1398 line 1398", " 1399 line 1399"),
        *("-1400 [-line 1400-]", " 1400 line 1401", " 1401 line 1402"),
    ]


def test_each_changed_place_in_one_long_line_is_shown():
    old = "word " * 200 + "pay " + "word " * 1_600 + "Alice " + "word " * 200
    first, second = told(old, old.replace("pay", "bill").replace("Alice", "Eve"))
    assert first.startswith("Character 1,001: …")
    assert "word [-pay-]{+bill+} word" in first
    assert "word [-Alice-]{+Eve+} word" in second


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ('{"a": {"b": [1, 2]}, "c": 0}', '{"a":{"b":[1,3]},"c":0}', ["$.a.b[1]: [-2-] → {+3+}"]),
        ("[1, 2, 3]", "[0, 1, 2, 3]", ["$[0]: {+0+}"]),
        ('{"a b": null}', "{}", ['$["a b"]: [-null-]']),
        ('{"n": 1}', '{"n": true}', ["$.n: [-1-] → {+true+}"]),
        ('{"n": 1.0}', '{"n": "1.0"}', ['$.n: [-1.0-] → {+"1.0"+}']),
        ("[0.10000000000000000001]", "[0.1]", ["$[0]: [-0.10000000000000000001-] → {+0.1+}"]),
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', ["The order in $: [-a, b-] → {+b, a+}"]),
        ('{"a": 1, "a": 2}', '{"a": 3, "a": 2}', ['{"a": [-1-]{+3+}, "a": 2}']),
        ("[1, 2]", "[1,2]", ["[1,[- -]2]"]),
        ("[1", "[2", ["[[-1-]{+2+}"]),
        ("pay paypal", "pay p\u0430ypal", ["pay [-paypal-]{+p\\u0430ypal+}"]),
    ],
)
def test_json_is_compared_by_path_and_hides_nothing(old, new, shown):
    assert told(old, new) == shown


def test_json_that_is_too_deep_is_compared_as_text():
    [line] = told("[" * 5_000 + "1" + "]" * 5_000, "[" * 5_000 + "2" + "]" * 5_000)
    assert "[-1-]{+2+}" in line


def test_a_change_of_line_ends_is_marked():
    assert str(compare("a\nb", "a\r\nb", ALL)).startswith("-1 a\n+1 a{+\r+}")
    assert str(compare("a\nb", "a\nb\n", ALL)).endswith("+2 b{+\n+}")


def test_what_does_not_fit_is_counted():
    old = json.dumps({f"key{n}": 0 for n in range(1_000)})
    diff = compare(old, old.replace(": 0", ": 1"), 1_000)
    assert (
        diff.omitted == f"Not shown: {1_000 - len(diff.places)} more of the 1,000 changed places."
    )
    line, omitted = told("a" * 9_000, "b" * 9_000, 200)
    assert ("[-aaa" in line, "{+bbb" in line) == (True, True)
    assert omitted == "Not shown: the rest of this change."


def test_texts_too_unlike_to_align_in_time_are_shown_whole(monkeypatch):
    monkeypatch.setattr(text_places, "_MOST_WORK", 3)
    assert told("a,b", "c,d") == ["[-a,b-]{+c,d+}"]


TEXT = st.lists(st.sampled_from(["a", "b c", " ", "", "a b"]), max_size=30).map(
    lambda lines: "".join(f"{it}\n" for it in ["first", *lines])
)


@settings(max_examples=200)
@given(TEXT, TEXT)
def test_applying_the_lines_that_are_shown_gives_the_new_text(old, new):
    lines = [line for _, place in compare(old, new, ALL).places for line in place]
    removed = {it.number: "".join(s.text for s in it.spans) for it in lines if it.sign == "-"}
    assert all(old.splitlines()[at - 1] == text for at, text in removed.items())
    patched = [it for at, it in enumerate(old.splitlines(), 1) if at not in removed]
    for line in (it for it in lines if it.sign == "+"):
        patched.insert(line.number - 1, "".join(span.text for span in line.spans))
    assert patched == new.splitlines()
