from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from safety_ledger.application.limits.shares import Holder, Shares
from safety_ledger.domain.principal import Caller
from support.processes import eventually

HOG, OTHER = Holder("hog"), Holder("other")
REVIEWER = Caller("reviewer", "reviewer", ())


class Full(Exception):
    pass


def fill(shares, holder, held):
    """Takes all that the holder can have, and says how many that was."""
    taken = 0
    with suppress(Full):
        while True:
            held.enter_context(shares.place(holder))
            taken += 1
    return taken


def test_greedy_principals_leave_room_for_the_next_and_for_a_rollback_and_a_freeze():
    shares = Shares(8, 4, Full, reserved=1)
    with ExitStack() as held:
        assert [fill(shares, Holder(name), held) for name in "abcde"] == [4, 2, 1, 1, 0]
        assert fill(shares, Holder.of(REVIEWER, "rollback"), held) == 1
        assert fill(shares, Holder.of(REVIEWER, "freeze"), held) == 1
    with ExitStack() as held:
        assert fill(shares, HOG, held) == 4


@pytest.mark.parametrize("role", ["agent", "auditor"])
@pytest.mark.parametrize("lane", ["rollback", "freeze"])
def test_only_those_who_decide_can_take_a_reserved_place(role, lane):
    shares = Shares(1, 1, Full, reserved=1)
    with shares.place(HOG), ExitStack() as held:
        assert fill(shares, Holder.of(Caller("other", role, ()), lane), held) == 0


def test_a_rollback_goes_first_and_then_principals_take_turns():
    shares, served = Shares(1, 1, Full), []
    arriving = [HOG, HOG, Holder("second"), Holder("second"), OTHER]
    arriving.append(Holder.of(REVIEWER, "rollback"))

    def work(holder):
        with shares.place(holder, 60):
            served.append(holder.name)

    with ThreadPoolExecutor(len(arriving)) as threads, shares.place(HOG):
        for count, holder in enumerate(arriving, 1):
            threads.submit(work, holder)
            eventually(lambda count=count: len(shares._waiters) == count)
    assert served == ["reviewer", "second", "other", "hog", "second", "hog"]


def test_a_caller_gives_up_early_only_behind_its_own_calls():
    shares = Shares(1, 1, Full)

    def work(holder):
        with shares.place(holder, 600, stalled_seconds=0.01):
            return "served"

    with ThreadPoolExecutor(2) as threads:
        with shares.place(HOG):
            other = threads.submit(work, OTHER)
            eventually(lambda: shares._waiters)
            assert threads.submit(work, HOG).exception().args == (1,)
        assert other.result() == "served"
