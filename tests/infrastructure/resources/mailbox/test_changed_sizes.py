"""A server that reports another size for a message once it has moved."""

import itertools

import pytest

from safety_ledger.application.ports.resource import InDoubt, UndoConflict, Unknowable
from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.common.attempts import Attempts
from safety_ledger.infrastructure.resources.mailbox.kind import MailboxKind
from safety_ledger.infrastructure.resources.mailbox.message_moves import Runner
from support.direct import Direct
from support.dovecot import LONG_AGO
from support.faults import killed_at
from support.imap_proxy import ResizingProxy

SERVERS = [("full", True), ("uidplus", True), ("move", False), ("bare", False)]


@pytest.fixture
def proxy(account):
    proxy = ResizingProxy(account)
    yield proxy
    proxy.close()


@pytest.fixture
def direct(proxy, tmp_path):
    return Direct(MailboxKind(), proxy.url, tmp_path / "home")


def add_lookalike(account, body, **options):
    """These differ in their bodies alone."""
    account.add("same", date=LONG_AGO, source=b"Subject: same\r\n\r\n%s\r\n" % body, **options)


@pytest.mark.parametrize(("offers", "copyuid"), SERVERS)
def test_the_move_is_recorded_and_the_run_is_undone(world, account, proxy, do, copyuid):
    proxy.copyuid = copyuid
    world.admin.add_resource("mail", proxy.url)
    account.add("one")
    add_lookalike(account, b"short", flags="Work")
    add_lookalike(account, b"a longer one")
    before = account.dump()
    do("flag", query="ALL", add=["flagged"])
    action = do("trash", query="ALL")
    assert action.status == "executed"
    changes = world.admin.changes(action.id)
    assert sorted(change.after["uid"] for change in changes) == [1, 2, 3]
    assert all(change.after["size"] != change.before["size"] for change in changes)
    assert (account.subjects(), account.subjects("Bin")) == ([], ["one", "same", "same"])
    assert world.roll_back().status == "rolled_back"
    assert account.dump() == before


@pytest.mark.parametrize("offers", ["full", "uidplus"])
def test_copyuid_is_followed_after_a_kill_where_the_date_changes_too(account, proxy, direct):
    proxy.redates = True
    account.add("one", "two")
    before, planned = account.dump(), direct.preview("trash", query="ALL").effect
    assert killed_at(1, [(Runner, "_ends")], direct.approved("trash", "it", query="ALL"))
    assert direct.resource.outcome("it")
    assert (account.subjects(), account.subjects("Bin")) == ([], ["one", "two"])
    direct.undo(planned)
    assert account.dump() == before


@pytest.mark.parametrize(("offers", "copyuid"), SERVERS)
def test_a_kill_at_any_write_is_recovered_and_undone(account, proxy, direct, copyuid):
    proxy.copyuid = copyuid
    add_lookalike(account, b"short", flags="Work")
    add_lookalike(account, b"a longer one")
    before, finished = account.dump(), 0
    for step in itertools.count(1):
        attempt, planned = f"try {step}", direct.preview("trash", query="ALL").effect
        work = direct.approved("trash", attempt, query="ALL")
        if not killed_at(step, [(Attempts, "_write")], work):
            break
        if direct.resource.outcome(attempt):
            finished += 1
            assert account.dump() == before | {"INBOX": [], "Bin": before["INBOX"]}
            direct.undo(planned)
        assert account.dump() == before
    assert finished > 2


@pytest.mark.parametrize("offers", ["full", "bare"])
def test_a_lookalike_with_another_body_is_not_taken_for_the_copy(account, direct):
    add_lookalike(account, b"mine")
    (mine,) = account.dump()["INBOX"]
    assert killed_at(1, [(Runner, "_send")], direct.approved("trash", "it", query="ALL"))
    add_lookalike(account, b"someone else's", folder="Bin")
    (theirs,) = account.dump()["Bin"]
    assert direct.resource.outcome("it")
    assert account.dump() == {"INBOX": [], "Archive": [], "Bin": [mine, theirs]}


@pytest.mark.parametrize("offers", ["move"])
def test_a_move_that_cannot_be_followed_is_unknown_and_not_called_no_change(account, proxy, direct):
    proxy.copyuid, proxy.redates = False, True
    account.add("one")
    with pytest.raises(InDoubt):
        direct.approved("trash", "it", query="ALL")()
    with pytest.raises(Unknowable, match="nobody can tell"):
        direct.resource.outcome("it")
    assert account.subjects("Bin") == ["one"]


@pytest.mark.parametrize("offers", ["bare"])
def test_an_original_stays_if_its_copy_cannot_be_identified(account, proxy, direct):
    proxy.copyuid, proxy.redates = False, True
    account.add("one")
    with pytest.raises(InvalidOperation, match="The mail server"):
        direct.approved("trash", "it", query="ALL")()
    assert (account.subjects(), account.subjects("Bin")) == (["one"], ["one"])


def test_a_resized_message_is_found_in_a_renumbered_folder_unless_it_has_a_lookalike(
    account, direct
):
    add_lookalike(account, b"mine")
    before, planned = account.dump(), direct.preview("trash", query="ALL").effect
    direct.do("trash", query="ALL")
    add_lookalike(account, b"someone else's", folder="Bin")
    account.renumber("Bin")
    with pytest.raises(UndoConflict):
        direct.undo(planned)
    account.expunge("same", "Bin")  # The later of the two.
    direct.undo(planned)
    assert account.dump() == before
