from hypothesis import example, given
from hypothesis import strategies as st

from safety_ledger.domain.audit.record import Record
from support.tampering import leaf_hash

NAMES = st.text(st.characters(codec="utf-8"))


@given(st.integers(1, 2**63 - 1), NAMES, st.none() | NAMES, st.binary())
@example(1, "".join(map(chr, range(0x2100))), None, b"")
def test_a_new_event_is_hashed_as_the_format_says(position, stream, run_id, state):
    fields = position, stream, 1, "run.opened", run_id, None, state
    assert Record(*fields).true_hash() == leaf_hash(*fields)
