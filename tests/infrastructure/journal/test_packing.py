import gc
import json
import zlib

import pytest

from safety_ledger.domain.effect import Batch
from safety_ledger.infrastructure.journal.packing import pack, unpack
from safety_ledger.infrastructure.journal.spool import Spool


@pytest.mark.parametrize("length", [0, 800, 1_024, 70_000])
def test_a_part_of_any_size_is_a_zlib_stream_and_comes_back(length):
    batch = Batch("t", ["a", "b"], [("1", ["x" * length, b"\0"], None)], attachments=[])
    part = pack(batch)
    head, changes = map(json.loads, zlib.decompress(part).split(b"\n"))
    assert (head["collection"], changes) == ("t", [["1", ["x" * length, {"b": "AA=="}], None]])
    assert unpack(part) == batch
    assert gc.isenabled()


def test_a_spool_gives_back_what_it_holds_and_what_it_has_spilled():
    spool, pieces = Spool(), [bytes([n]) * size for n, size in enumerate([5, 2**22, 7, 2**22])]
    loads = [spool.add(piece) for piece in pieces]
    assert [load() for load in reversed(loads)] == pieces[::-1]
