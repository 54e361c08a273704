"""Restoring the messages that have no conflict, settling the others, and redoing."""

import pytest

from support.dovecot import LONG_AGO


def places(mail):
    return {
        subject: folder for folder in ("INBOX", "Bin", "Archive") for subject in mail.uids(folder)
    }


@pytest.mark.parametrize("offers", ["full", "bare"])
def test_a_run_is_redone_and_rolled_back_again(world, mail, do):
    mail.add("one", "two")
    before = mail.dump()
    do("flag", query="ALL", add=["flagged"])
    do("trash", query="ALL")
    after = mail.dump()
    assert (world.roll_back().status, mail.dump()) == ("rolled_back", before)
    assert (world.reviewer.redo("run").status, mail.dump()) == ("redone", after)
    assert (world.roll_back().status, mail.dump()) == ("rolled_back", before)


def test_messages_come_back_one_by_one(world, mail, do):
    mail.add("safe", "moved", "doomed", "gone")
    do("trash", query="ALL")
    mail.move("moved", "Bin", "Archive")
    mail.expunge("gone", "Bin")
    mail.flag("doomed", "\\Deleted", "Bin")
    report = world.roll_back(on_conflict="skip_items")
    assert (report.status, report.restored_count, report.left_count) == ("partial", 1, 3)
    shown = {
        it.before["subject"]: (it.now and it.now["folder"], it.choices) for it in report.conflicts
    }
    assert shown == {
        "moved": ("Archive", ["now", "before"]),
        "doomed": ("Bin", ["now", "before"]),
        "gone": (None, ["now"]),
    }
    report = world.roll_back(on_conflict="skip_items", digest=report.digest, resolve_all="before")
    assert (report.left_count, places(mail)) == (
        1,
        dict.fromkeys(("safe", "moved", "doomed"), "INBOX"),
    )
    assert mail.flags("doomed") == []
    assert world.roll_back(digest=report.digest, resolve_all="now").status == "rolled_back"
    assert world.reviewer.redo("run").status == "redone"
    assert places(mail) == {"safe": "Bin", "moved": "Archive", "doomed": "Bin"}


@pytest.mark.parametrize("is_moved", [False, True])
def test_one_message_does_not_also_stand_in_for_its_expunged_twin(world, mail, do, is_moved):
    mail.add("twin", "twin", date=LONG_AGO)
    do("trash", query="ALL")
    mail.expunge("twin", "Bin")
    if is_moved:
        mail.move("twin", "Bin", "Archive")
    shown = world.roll_back(dry_run=True)
    assert sum("before" in it.choices for it in shown.conflicts) == is_moved
    take = "before" if is_moved else None
    report = world.roll_back(on_conflict="skip_items", digest=shown.digest, resolve_all=take)
    assert (report.status, report.restored_count, mail.subjects()) == ("partial", 1, ["twin"])


def test_a_later_runs_move_can_be_overwritten_and_redone(world, mail, do):
    mail.add("one", "two")
    do("flag", query="ALL", add=["flagged"])
    do("trash", query="ALL")
    do("move", query="in:trash one", destination="INBOX", run="other")
    do("trash", latest=True, run="other")
    report = world.roll_back(digest=world.roll_back().digest, resolve_all="before")
    assert (report.status, mail.subjects()) == ("rolled_back", ["one", "two"])
    assert (world.reviewer.redo("run").status, mail.subjects("Bin")) == ("redone", ["one", "two"])
