import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger import Blocked, Forbidden, Held, NothingChanged, Toolbox
from support.served import BUMP


class Mistake(Exception):
    pass


def notes_after(run, *steps):
    """Take the steps in the run's block, and then raise."""
    mistake = Mistake()

    def block():
        with run:
            for step in steps:
                step()
            raise mistake

    with pytest.raises(Mistake) as raised:
        block()
    assert raised.value is mistake
    return " ".join(getattr(mistake, "__notes__", ()))


def bump(scene, client):
    return lambda: client.propose(scene.db, "sql", BUMP)


def test_what_the_block_proposes_joins_the_run_and_carries_its_goal(scene):
    with scene.trusted.run("Tidy up") as run, ThreadPoolExecutor() as threads:
        first = run.do(scene.db, "sql", BUMP, reason="once")
        second = scene.trusted.propose(scene.db, "sql", BUMP)
        third = threads.submit(run.bind(bump(scene, scene.trusted))).result()
        others = scene.agent.propose(scene.db, "sql", BUMP)
    after = scene.trusted.propose(scene.db, "sql", BUMP)
    assert {first.run_id, second.run_id, third.run_id} == {run.id}
    assert run.id not in (others.run_id, after.run_id)
    assert (first.reason, second.reason, scene.bumps()) == ("Tidy up: once", "Tidy up", 4)


def test_an_error_rolls_the_run_back(scene):
    before, run = scene.file.dump(), scene.trusted.run("Tidy up")
    notes = notes_after(run, bump(scene, scene.trusted), bump(scene, scene.trusted))
    assert "was rolled back. Actions undone: 2." in notes
    assert (scene.file.dump(), run.report.status) == (before, "rolled_back")


def test_the_rollback_can_be_switched_off(scene):
    run = scene.trusted.run("Tidy up", roll_back_on_error=False)
    assert (notes_after(run, bump(scene, scene.trusted)), scene.bumps()) == ("", 1)


def test_a_run_with_no_actions_adds_nothing_to_the_error(scene):
    assert notes_after(scene.trusted.run("Tidy up")) == ""


def test_a_clean_exit_is_not_an_error(scene):
    def block():
        with scene.trusted.run("Tidy up") as run:
            run.do(scene.db, "sql", BUMP)
            raise SystemExit(0)

    with pytest.raises(SystemExit):
        block()
    assert scene.bumps() == 1


def test_a_refused_rollback_is_said_plainly_and_what_waits_is_cancelled(scene, caplog):
    run, propose = scene.agent.run("Tidy up"), bump(scene, scene.agent)
    notes = notes_after(run, propose, scene.approve, propose)
    assert "was NOT rolled back: A person approved" in notes
    assert f"safety-ledger rollback {run.id}" in notes
    assert notes in caplog.text
    assert isinstance(run.rollback_error, Forbidden)
    assert (scene.bumps(), scene.statuses()) == (1, ["executed", "cancelled"])


def test_later_work_stops_the_rollback_and_stays(scene):
    run = scene.trusted.run("Tidy up")
    edit = "UPDATE notes SET n = 40 WHERE id = 2"
    notes = notes_after(run, bump(scene, scene.trusted), lambda: scene.file.write(edit))
    assert "was NOT rolled back. Actions not undone: 1." in notes
    assert (run.report.status, scene.bumps()) == ("conflict", 40)


def test_a_partial_rollback_is_said_plainly(scene):
    def unship(_):
        raise NothingChanged("It has left the depot.")

    ship = Toolbox(scene.trusted, scene.tools).guard(name="ship", compensate=unship)(lambda: None)
    run = scene.trusted.run("Ship")
    notes = notes_after(run, ship, bump(scene, scene.trusted))
    assert "only PARTLY rolled back. Actions not undone: 1." in notes
    assert "It has left the depot." in notes
    assert (run.report.status, scene.bumps()) == ("partial", 0)


def test_a_ledger_that_cannot_be_reached_does_not_hide_the_error(scene):
    run = scene.trusted.run("Tidy up")
    notes = notes_after(run, bump(scene, scene.trusted), scene.trusted.close)
    assert "may NOT have been rolled back" in notes


def test_an_async_block_compensates_on_its_own_loop(scene):
    loops = []

    async def unbook(_):
        loops.append(asyncio.get_running_loop())

    @Toolbox(scene.trusted, scene.tools).guard(compensate=unbook)
    async def book():
        loops.append(asyncio.get_running_loop())

    async def block():
        async with scene.trusted.run("Book"):
            await book()
            raise Mistake

    with pytest.raises(Mistake, match=r"Actions undone: 1\. The ledger could not verify 1"):
        asyncio.run(block())
    assert loops[0] is loops[1]


def test_do_raises_unless_the_action_executed(scene):
    run = scene.agent.run("Tidy up")
    with pytest.raises(Blocked):
        run.do(scene.db, "sql", {"statement": "DROP TABLE notes"})
    with pytest.raises(Held) as held:
        run.do(scene.db, "sql", BUMP, timeout=0)
    assert f"{scene.url}/actions/{held.value.action.id}" in str(held.value)
