from hypothesis import given
from hypothesis import strategies as st

from safety_ledger.domain.makers.findings import Item, SweepFinding, settle

STALE = SweepFinding("stale", "Old.", 0.6)
items = st.builds(Item, st.sampled_from("abc"), st.sampled_from("12345"))


def test_findings_merge_and_each_keeps_its_finder():
    item, copy = Item("t", "2"), SweepFinding("duplicate", "Same.", 0.9, keeps="1")
    [candidate] = settle([(item, STALE), (item, copy)], {}, 0.5).going
    assert candidate.confidence == 0.96
    assert [it.analyser for it in candidate.findings] == ["stale", "duplicate"]


def test_what_is_in_doubt_stays_and_so_does_what_it_needs():
    child, parent = Item("child", "1"), Item("parent", "1")
    found = [(child, SweepFinding("structural", "Odd.", 0.4)), (parent, STALE)]
    settled = settle(found, {parent: [child]}, 0.5)
    assert settled.going == []
    assert [it.spared_because for it in settled.spared] == [
        "Its confidence is below 0.5.",
        "child 1 needs it.",
    ]


@given(st.sets(items), st.lists(st.tuples(items, items), max_size=12), st.sets(items))
def test_nothing_goes_before_all_that_need_it_and_one_copy_always_stays(stale, links, alike):
    kept, *copies = sorted(it for it in {*alike, Item("a", "1")} if it.collection == "a")
    found = [(it, STALE) for it in sorted(stale)]
    found += [(it, SweepFinding("duplicate", "Same.", 0.9, kept.key)) for it in copies]
    needs = {}
    for needed, by in links:
        needs.setdefault(needed, []).append(by)
    settled = settle(found, needs, 0.5)
    going, order = {Item(it.collection, it.key) for it in settled.going}, list(settled.order)
    assert not copies or kept not in going
    for needed, by in links:
        if needed in going:
            assert by in going
            assert by.collection in settled.order[needed.collection]
            assert order.index(by.collection) < order.index(needed.collection)
    assert going >= stale - needs.keys() - {kept}
