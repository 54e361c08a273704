"""One rollback over a database, a folder, a mailbox and a tool, with a kill at each step."""

from copy import deepcopy
from types import SimpleNamespace

import pytest

from support.folder_oracle import Folder
from support.processes import eventually, killed
from support.ticket_service import TicketService


@pytest.fixture
def store_url():
    """The kills are many, and what differs between engines has tests of its own."""


@pytest.fixture
def run(world, shop, dovecot, tmp_path):
    folder = Folder(tmp_path / "files", {"old/a.txt": "a", "old/b.txt": "b"})
    mail, desk = dovecot.new_account(), TicketService()
    mail.add("One", "Two", flags="\\Seen")
    world.restart(desk.settings())
    for name, url in {"files": folder.url, "mail": mail.url, "desk": "tools://"}.items():
        world.admin.add_resource(name, url)

    def state():
        return shop.dump(), folder.dump(), mail.dump(), deepcopy(desk.tickets)

    before = state()
    for resource, operation, params in [
        ("db", "delete", {"table": "customers", "ids": [1]}),
        ("files", "delete", {"paths": ["old"]}),
        ("mail", "trash", {"uids": list(mail.uids().values())}),
        ("desk", "set_status", {"id": 1, "status": "closed"}),
    ]:
        assert world.approve(world.agent.propose(resource, operation, params, run_id="run")).result
    assert all(old != new for old, new in zip(before, state(), strict=True))
    yield SimpleNamespace(before=before, state=state, folder=folder, desk=desk)
    desk.close()


def test_it_undoes_all_four_in_reverse(world, run):
    report = world.roll_back()
    assert [(it.resource, it.verified) for it in report.actions] == [
        (name, True) for name in ("desk", "mail", "files", "db")
    ]
    assert (report.status, run.state()) == ("rolled_back", run.before)


def test_it_checks_all_four_first_and_lists_what_it_could_not_restore(world, run):
    run.folder.write("old/a.txt", "theirs")
    now = run.state()
    assert (world.roll_back().status, run.state()) == ("conflict", now)

    report = world.roll_back(on_conflict="skip")

    assert (report.status, {it.collection for it in report.conflicts}) == ("partial", {"files"})
    assert run.state() == (run.before[0], now[1], *run.before[2:])


SAVE = "infrastructure.store.store:SqlStore.save"
RESOURCES = "infrastructure.resources"
# The saves are: started, went ahead, the cancellations, a claim and an outcome for each action,
# and finished. A kill before an outcome's save is a kill after that resource's commit.
KILLS = [
    *((SAVE, call, True) for call in (1, 2, 4, 5, 6, 7, 8, 9, 10, 11)),
    *((SAVE, call, False) for call in (5, 7, 9, 11)),
    (f"{RESOURCES}.mailbox.message_moves:Runner._send", 1, True),
    (f"{RESOURCES}.folder.steps:Step.take", 1, True),
]


def resumed(world):
    world.ledger.recovery.catch_up()
    return world.agent.get_run("run").status != "rolling_back"


@pytest.mark.parametrize(("target", "call", "after"), KILLS)
def test_it_resumes_after_a_kill(world, run, target, call, after):
    killed(world.environment("reviewer"), "client.rollback('run')", target, call=call, after=after)
    eventually(lambda: resumed(world))
    assert (world.agent.get_run("run").status, run.state()) == ("rolled_back", run.before)
    assert len(run.desk.changes()) == 2


def test_a_kill_during_the_tools_compensation_waits_for_a_person(world, run):
    sending = f"{RESOURCES}.tools.sending:Sender.change"
    killed(world.environment("reviewer"), "client.rollback('run')", sending, after=True)
    eventually(lambda: resumed(world))
    [unknown] = world.agent.actions(status="unknown")
    assert world.agent.get_run("run").status == "partial"

    world.reviewer.settle(unknown.id, took_effect=True, message="The ticket is open again")

    assert (world.roll_back().status, run.state()) == ("rolled_back", run.before)
    assert len(run.desk.changes()) == 2
