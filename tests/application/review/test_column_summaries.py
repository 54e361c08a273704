from safety_ledger.application.review.column_summaries import Transition, by_column
from safety_ledger.domain.effect import Batch
from safety_ledger.infrastructure.journal.packing import PackedEffect


def test_every_column_that_changes_in_any_row_is_counted_exactly():
    columns = ["id", "status", "owner", "n", "role", "same"]
    changes = [
        (str(n), [n, "cold", n, n, 1, 0], [n, "archived", "me", n + 1, 1.0 if n == 2_999 else 1, 0])
        for n in range(3_000)
    ]
    changes.append(("gone", [0] * 6, None))
    status, owner, n, role = by_column(PackedEffect.of([Batch("t", columns, changes)]), "t")

    assert (status.commonest, status.others) == ([Transition(3_000, "archived", "cold")], 0)
    assert owner.commonest == [Transition(3_000, "me", is_from_several=True)]
    assert (n.commonest, n.others) == ([], 3_000)
    assert (role.column, role.count) == ("role", 1)
