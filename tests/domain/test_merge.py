from hypothesis import given
from hypothesis import strategies as st

from safety_ledger.domain.merge import edited_column, merge_update, same

ROWS = st.fixed_dictionaries(dict.fromkeys("abc", st.sampled_from([None, 1, 1.0, "1", b"1", 2])))
EARLY, WRITTEN, LATER = "2030-01-01 00:00:00", "2030-01-02 00:00:00", "2030-01-03 00:00:00"


def test_cells_are_the_same_only_in_both_value_and_type():
    assert same(1, 1)
    assert same(None, None)
    assert not any(same(1, other) for other in (1.0, "1", None, 2))


def test_only_what_the_action_changed_is_put_back():
    before, after = {"name": "old", "n": 1}, {"name": "new", "n": 1}
    assert merge_update(before, after, {"name": "new", "n": 5, "added": 0}) == {"name": "old"}


def test_a_cell_that_was_changed_or_dropped_since_is_named():
    before, after = {"name": "old"}, {"name": "new"}
    assert merge_update(before, after, {"name": "theirs"}) == "name"
    assert merge_update(before, after, {}) == "name"


def test_a_clock_keeps_a_later_tick_and_no_other_value():
    before, after = {"at": EARLY}, {"at": WRITTEN}
    assert merge_update(before, after, {"at": WRITTEN}, ["at"]) == before
    assert merge_update(before, after, {"at": LATER}, ["at"]) == {}
    assert merge_update(before, after, {"at": LATER}) == "at"
    for not_a_tick in (None, "2029-01-01 00:00:00", "soon"):
        assert merge_update(before, after, {"at": not_a_tick}, ["at"]) == "at"


def test_an_inserted_item_is_edited_only_in_a_column_that_it_had():
    assert edited_column({"a": 1, "gone": 2}, {"a": 1, "added": 3}) is None
    assert edited_column({"a": 1}, {"a": 1.0}) == "a"


@given(ROWS, ROWS)
def test_with_no_later_work_the_item_is_as_it_was(before, after):
    restored = after | merge_update(before, after, after)
    assert [repr(restored[name]) for name in before] == list(map(repr, before.values()))


@given(ROWS, ROWS, ROWS)
def test_no_later_value_is_ever_overwritten(before, after, now):
    merged = merge_update(before, after, now)
    theirs = {name for name in now if repr(now[name]) != repr(after[name])}
    assert merged in theirs if isinstance(merged, str) else theirs.isdisjoint(merged)
