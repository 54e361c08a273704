import random

import pytest

from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.mailbox.kind import MailboxKind
from support.direct import Direct
from support.dovecot import LONG_AGO
from support.resource_contract import dry_run


@pytest.mark.parametrize("offers", ["full", "move", "uidplus", "bare"])
def test_the_trashed_message_returns_with_its_flags_under_any_uid(world, mail, do):
    mail.add(*(f"n{n}" for n in range(1, 40)))
    mail.add("fortieth", flags="\\Flagged \\Answered $Work")
    before = mail.dump()
    (change,) = world.admin.changes(do("trash", uids=[40]).id)
    assert mail.uids("Bin") == {"fortieth": 1}
    assert (change.before["uid"], change.after["uid"]) == (40, 1)
    report = world.roll_back()
    assert (report.status, report.actions[0].verified) == ("rolled_back", True)
    assert mail.dump() == before


def test_a_later_undo_finds_a_message_that_earlier_undos_renumbered(world, mail, do):
    mail.create("Work")
    mail.create("Passing")
    mail.add("one", "two")
    before = mail.dump()
    do("flag", query="ALL", add=["flagged"])
    do("move", query="ALL", destination="Work")
    do("move", query="in:work", destination="Passing", run="other")
    assert world.roll_back().conflicts[0].other_run_id == "other"
    assert world.roll_back("other").status == "rolled_back"
    mail.delete("Passing")
    do("trash", query="in:work")
    world.restart()
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() | {"Passing": []} == before


def test_flags_that_someone_changed_since_are_kept(world, mail, do):
    mail.add("one", flags="Old")
    do("flag", latest=True, add=["flagged"])
    do("archive", latest=True)
    mail.flag("one", "\\Seen", "Archive")
    mail.flag("one", "Old", "Archive", "-")
    assert world.roll_back().status == "rolled_back"
    assert mail.flags("one") == ["\\Seen"]


@pytest.mark.parametrize(
    ("since", "reason"),
    [
        (lambda mail: mail.expunge("one", "Bin"), "moved or expunged from 'Bin'"),
        (lambda mail: mail.move("one", "Bin", "Archive"), "moved or expunged from 'Bin'"),
        (lambda mail: mail.flag("one", "\\Deleted", "Bin"), "flagged it as deleted"),
        (lambda mail: mail.delete("Work"), "the folder 'Work' is gone"),
    ],
)
def test_later_work_is_a_conflict_and_nothing_moves(world, mail, do, since, reason):
    mail.create("Work")
    mail.add("one", "two", folder="Work")
    do("trash", query="in:work")
    since(mail)
    before = mail.dump()
    report = world.roll_back()
    assert report.status == "conflict"
    assert reason in report.conflicts[0].reason
    assert mail.dump() == before


def test_an_identical_message_is_not_taken_for_one_that_was_expunged(world, mail, do):
    mail.add("twin", folder="Bin", date=LONG_AGO)
    mail.add("twin", date=LONG_AGO)
    do("trash", latest=True)
    mail.expunge("twin", "Bin")
    assert mail.uids("Bin") == {"twin": 1}
    assert world.roll_back().status == "conflict"


def test_a_message_is_found_in_a_folder_that_was_renumbered(world, mail, do):
    mail.add("one")
    mail.add("two", folder="Bin")
    before = mail.dump()
    do("flag", latest=True, add=["seen"])
    do("trash", latest=True)
    mail.renumber("Bin")
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before


def test_flags_that_the_destination_dropped_come_back(world, mail, do):
    mail.create("Strict")
    mail.add("one", flags="\\Flagged Work")
    mail.allow("Strict", "lrite")
    before = mail.dump()
    do("move", latest=True, destination="Strict")
    assert mail.flags("one", "Strict") == []
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before


@pytest.mark.parametrize("offers", ["full", "uidplus", "bare"])
@pytest.mark.parametrize(
    ("rights", "operation", "params"),
    [("lrswi", "trash", {}), ("lr", "trash", {}), ("lrs", "flag", {"add": ["seen", "flagged"]})],
)
def test_a_change_that_the_server_only_half_allows_is_taken_back(
    account, tmp_path, rights, operation, params
):
    account.create("Shared")
    account.add("one", "two", folder="Shared")
    account.allow("Shared", rights)
    direct, before = Direct(MailboxKind(), account.url, tmp_path / "home"), account.dump()
    with pytest.raises(InvalidOperation, match="The mail server"):
        direct.approved(operation, "it", query="in:shared", **params)()
    assert account.dump() == before
    assert direct.resource.outcome("it") is None


@pytest.mark.parametrize("offers", ["full", "bare"])
@pytest.mark.parametrize("seed", range(4))
def test_any_run_is_undone_exactly(account, tmp_path, seed):
    dice, folders = random.Random(seed), ["INBOX", "Archive", "Bin"]
    flags = ["\\Seen", "\\Flagged", "Work"]
    for _ in range(8):  # Few subjects and one date, so that some differ in their flags alone.
        marks = " ".join(dice.sample([*flags, "\\Deleted"], dice.randrange(3)))
        account.add(dice.choice("xyz"), folder=dice.choice(folders), flags=marks, date=LONG_AGO)
    direct, states, effects = Direct(MailboxKind(), account.url, tmp_path / "home"), [], []
    for _ in range(6):
        source, destination = dice.sample(folders, 2)
        add, remove = dice.sample(flags, 2)
        name, params = dice.choice(
            [("move", {"destination": destination})] * 2
            + [("flag", {"add": [add], "remove": [remove]})]
        )
        states.append(account.dump())
        choice = {"folder": source, "query": "ALL", "max_results": dice.randrange(1, 5)}
        effects.append(direct.do(name, **choice, **params))
    assert account.dump() != states[0]
    dry_run(direct.resource, reversed(effects))
    while effects:
        direct.undo(effects.pop())
        assert account.dump() == states.pop()


@pytest.mark.parametrize("since", ["flagged again", "unflagged", "archived again"])
def test_a_later_runs_change_to_the_same_flag_or_folder_is_a_conflict(world, mail, do, since):
    mail.add("one")
    do("flag", latest=True, add=["flagged"])
    do("archive", latest=True)
    mail.flag("one", "\\Seen", "Archive")
    if since == "flagged again":
        mail.flag("one", "\\Flagged", "Archive", "-")
        do("flag", query="in:archive", add=["flagged"], run="other")
    elif since == "unflagged":
        do("flag", query="in:archive", remove=["flagged"], run="other")
    else:
        do("move", query="in:archive", destination="INBOX", run="other")
        do("archive", latest=True, run="other")
    do("flag", query="in:archive", add=["Work"], run="harmless")
    now, report = mail.dump(), world.roll_back()
    assert (report.status, report.runs_in_the_way, mail.dump()) == ("conflict", ["other"], now)
    assert world.roll_back(with_runs=["other"]).status == "rolled_back"
    assert mail.flags("one") == ["Work", "\\Seen"]


def test_a_mere_lookalike_in_a_renumbered_folder_is_not_called_verified(world, mail, do):
    mail.add("x", folder="Bin", date=LONG_AGO, source=b"Subject: x\r\n\r\nAnother text\r\n")
    mail.add("x", date=LONG_AGO, source=b"Subject: x\r\n\r\nMine\r\n")
    do("trash", latest=True)
    mail.expunge("x", "Bin")  # The later of the two.
    mail.renumber("Bin")
    [action] = world.roll_back().actions
    assert (action.verified, "only looks like" in action.verification) == (False, True)
