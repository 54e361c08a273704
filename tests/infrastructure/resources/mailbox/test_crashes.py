import itertools
from contextlib import suppress

import pytest
from imapclient import IMAPClient

from safety_ledger.application.ports.resource import InDoubt, UndoConflict, Unknowable
from safety_ledger.domain.errors import StalePreview
from safety_ledger.infrastructure.resources.common.attempts import Attempts
from safety_ledger.infrastructure.resources.mailbox.kind import MailboxKind
from support.direct import Direct
from support.faults import at_step, killed_at, left_in
from support.processes import killed

pytestmark = pytest.mark.extended

COMMANDS = ("move", "copy", "add_flags", "remove_flags", "expunge", "uid_expunge")
SENDS = [(IMAPClient, name) for name in COMMANDS]
WRITES = [*SENDS, (Attempts, "_write"), (Attempts, "forget_intent")]
SEND = "infrastructure.resources.mailbox.message_moves.Runner._send"
TRASH = ("trash", {"query": "private"})
FLAG = ("flag", {"query": "private", "add": ["seen"], "remove": ["work"]})


class StatementRunner:
    """One operation, or its undo, ready to be broken."""

    def __init__(self, account, home, operation=TRASH, undoing=False):
        self.account, self.direct = account, Direct(MailboxKind(), account.url, home)
        account.add("private one", "private two", flags="Work")
        account.add("theirs", flags="\\Deleted")
        self.first = account.dump()
        name, params = operation
        self.work = self.direct.approved(name, "it", **params)
        if undoing:
            effect = self.direct.do(name, **params)
            self.work = lambda: self.direct.undo(effect, "it")
        self.before = account.dump()

    def state(self):
        return {folder: [m[:2] for m in held] for folder, held in self.account.dump().items()}

    def settled(self, complete):
        """Whether it took effect, after checking that it did so wholly or not at all."""
        marker = self.direct.resource.outcome("it")
        if marker:
            assert self.state() == complete
        else:
            assert self.account.dump() == self.before
        assert "private" not in left_in(self.direct.home)
        return marker is not None


@pytest.fixture
def trials(mail_servers, offers, tmp_path):
    numbers = itertools.count()
    return lambda *how: StatementRunner(
        mail_servers(offers).new_account(), tmp_path / str(next(numbers)), *how
    )


def completed(runner):
    runner.work()
    return runner.state()


def cut_off():
    raise ConnectionResetError


@pytest.mark.parametrize("undoing", [False, True])
@pytest.mark.parametrize(
    ("offers", "operation"), [("full", TRASH), ("full", FLAG), ("uidplus", TRASH), ("bare", TRASH)]
)
def test_a_kill_at_any_write_leaves_all_or_nothing(trials, operation, undoing):
    complete, outcomes = completed(trials(operation, undoing)), set()
    for step in itertools.count(1):
        runner = trials(operation, undoing)
        if not killed_at(step, WRITES, runner.work):
            break
        outcomes.add(runner.settled(complete))
    assert outcomes == {False, True}


@pytest.mark.parametrize("offers", ["bare"])
def test_a_connection_that_is_lost_at_any_command_is_made_again(trials):
    complete = completed(trials())
    for step in itertools.count(1):
        runner = trials()
        with at_step(step, SENDS, cut_off) as reached, suppress(InDoubt):
            runner.work()
        if not reached:
            break
        assert runner.settled(complete)
        runner.direct.undo(runner.direct.kept)
        assert runner.account.dump() == runner.first
    assert step > 4


@pytest.mark.parametrize("offers", ["full", "bare"])
@pytest.mark.parametrize("undoing", [False, True])
def test_a_message_that_someone_takes_at_the_last_moment_stops_all_of_it(trials, undoing):
    runner, source = trials(TRASH, undoing), "Bin" if undoing else "INBOX"
    with (
        at_step(1, SENDS, lambda: runner.account.move("private one", source, "Archive")),
        pytest.raises(UndoConflict if undoing else StalePreview),
    ):
        runner.work()
    assert runner.account.subjects("Archive") == ["private one"]
    assert runner.account.flags("private two", source) == ["Work"]
    assert sum(map(len, runner.account.dump().values())) == 3


def test_a_move_that_the_server_left_in_both_folders_is_finished(trials):
    complete, runner = completed(trials()), trials()
    assert killed_at(1, SENDS, runner.work)
    with runner.account.client("INBOX") as client:
        client.uid("COPY", "1", "Bin")
    assert runner.settled(complete)


def test_a_message_that_is_expunged_between_a_kill_and_its_recovery_is_not_guessed_at(trials):
    runner = trials()
    assert killed_at(1, [(Attempts, "commit")], runner.work)
    runner.account.expunge("private one", "Bin")
    with pytest.raises(Unknowable, match="nobody can tell"):
        runner.direct.resource.outcome("it")
    assert runner.account.subjects() == ["private two", "theirs"]


def test_an_outcome_waits_for_a_server_that_is_down(trials):
    complete, runner = completed(trials()), trials()
    assert killed_at(1, SENDS, runner.work)
    runner.account.server.stop()
    try:
        with pytest.raises(InDoubt, match="cannot be reached"):
            runner.direct.resource.outcome("it")
    finally:
        runner.account.server.start()
    assert runner.settled(complete)


def test_a_killed_execution_and_a_killed_rollback_are_both_finished(world, mail, propose, do):
    mail.add("one", "two", flags="Work")
    before = mail.dump()
    do("flag", query="ALL", add=["seen"])
    action = propose("trash", query="ALL")
    approve = f"client.approve({action.id!r}, {action.preview.digest!r})"
    killed(world.environment("admin"), approve, SEND, after=True)
    world.ledger.recovery.settle()
    assert world.admin.action(action.id).status == "executed"
    assert mail.subjects("Bin") == ["one", "two"]
    killed(world.environment("admin"), "client.rollback('run')", SEND, after=True)
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before
