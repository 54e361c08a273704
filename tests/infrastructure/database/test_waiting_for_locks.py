import time
from contextlib import closing

import apsw
import pytest

from safety_ledger.infrastructure.database.sqlite import wait_for_locks


def test_a_waiting_writer_keeps_trying_as_often_as_at_first_and_then_gives_up(
    tmp_path, monkeypatch
):
    path, pauses = str(tmp_path / "busy.db"), []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    with closing(apsw.Connection(path)) as holder, closing(apsw.Connection(path)) as waiter:
        holder.execute("BEGIN IMMEDIATE")
        wait_for_locks(waiter, 1)
        with pytest.raises(apsw.BusyError):
            waiter.execute("BEGIN IMMEDIATE")
    assert max(pauses) <= 0.005
    assert sum(pauses) == pytest.approx(1, abs=0.01)
