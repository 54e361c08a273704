"""Restoring the messages that have no conflict, settling the others, and redoing."""

import pytest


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
