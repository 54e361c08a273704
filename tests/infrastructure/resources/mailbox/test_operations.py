from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.api.agent_tools import read_tools, shapes
from safety_ledger.api.agent_tools.wording import about_action
from safety_ledger.domain.errors import (
    ConfirmationRequired,
    Forbidden,
    InvalidOperation,
    StalePreview,
)
from support.dovecot import LONG_AGO
from support.faults import left_in
from support.world import ALL

EVERY_SERVER = pytest.mark.parametrize("offers", ["full", "move", "uidplus", "bare"])
WITH_AND_WITHOUT_SORT = pytest.mark.parametrize("offers", ["full", "bare"])


def subjects(world, action):
    return [change.before["subject"] for change in world.admin.changes(action.id)]


def edit(world, action, **how):
    return world.admin.action(world.reviewer.post(f"/v1/actions/{action.id}/edit", how)["id"])


@WITH_AND_WITHOUT_SORT
def test_the_latest_is_one_message_the_newest_in_the_inbox(mail, do):
    today = datetime.now(UTC)
    mail.add("same second", "newest", date=today)
    mail.add("old but filed last")
    mail.add("deleted elsewhere", flags="\\Deleted", date=today + timedelta(hours=1))
    mail.add("archived", folder="Archive", date=today + timedelta(hours=2))
    assert do("trash", latest=True, max_results=50).result.affected_count == 1
    assert mail.subjects("Bin") == ["newest"]
    do("trash", latest=True, query="in:archive")
    do("trash", latest=True, query="subject:filed")
    assert mail.subjects("Bin") == ["archived", "newest", "old but filed last"]


def test_an_action_takes_at_most_the_newest_fifty(world, mail, propose):
    mail.add(*(f"n{n}" for n in range(53)))
    newest = [f"n{n}" for n in range(52, -1, -1)]
    for asked, taken in ((-1, 1), (0, 1), (7, 7), (None, 50), (10**12, 50)):
        action = propose("trash", query="ALL", max_results=asked)
        assert action.preview.affected_count == taken
        assert subjects(world, action) == newest[:taken]
        assert action.preview.notes[0].startswith(f"{53 - taken} more matched")
    action = world.approve(propose("trash", uids=list(range(1, 54))))
    assert subjects(world, action) == newest[:50]
    assert mail.subjects() == ["n0", "n1", "n2"]
    assert world.roll_back().restored_count == 50


def test_a_person_confirms_trashing_several_but_not_one_however_recent(world, mail):
    person = world.principal("person", "reviewer", [{"resource": "mail", "permissions": ALL}])
    mail.add("one", "two")
    mail.add("just in", date=datetime.now(UTC))
    assert person.propose("mail", "trash", {"latest": True}).status == "executed"
    several = person.propose("mail", "trash", {"query": "ALL"})
    with pytest.raises(ConfirmationRequired):
        person.execute(several.id)
    assert mail.subjects() == ["one", "two"]
    assert person.execute(several.id, confirm=True).status == "executed"


def test_one_message_in_a_protected_folder_needs_review(world, mail):
    world.restart('[resources.mail]\nprotected = ["Arch*"]')
    mail.add("kept", folder="Archive")
    action = world.admin.propose("mail", "trash", {"latest": True, "folder": "Archive"})
    assert (action.status, action.validation.risks[0].severity) == ("pending", "high")


@EVERY_SERVER
def test_what_another_client_flagged_as_deleted_survives(world, mail, do):
    mail.add("A", flags="\\Deleted")
    mail.add("B")
    mail.add("C", folder="Bin", flags="\\Deleted")
    before = mail.dump()
    do("trash", query="subject:B")
    assert (mail.subjects(), mail.subjects("Bin")) == (["A"], ["B", "C"])
    assert (mail.flags("A"), mail.flags("B", "Bin")) == (["\\Deleted"], [])
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before


@pytest.mark.parametrize("params", [{"uids": [1]}, {"query": "subject:one"}])
def test_a_folder_that_was_renumbered_after_approval_is_stale(world, mail, params):
    mail.add("one", "two")
    action = world.approve(world.agent.propose("mail", "trash", params, execute="manual"))
    mail.renumber()
    with pytest.raises(StalePreview):
        world.agent.execute(action.id)
    assert mail.subjects("Bin") == []


def test_an_unattended_retry_does_not_take_the_message_that_now_has_the_uid(world, mail):
    mail.create("Lists")
    mail.add("meant", folder="Lists")
    params = {"uids": [1], "folder": "Lists"}
    action = world.admin.propose("mail", "trash", params, execute="manual")
    assert action.status == "approved"
    mail.delete("Lists")
    mail.create("Lists")
    mail.add("another", folder="Lists")
    assert world.admin.execute(action.id).result.affected_count == 0
    assert mail.subjects("Lists") == ["another"]


def test_uids_that_name_nothing_are_reported(mail, propose):
    mail.add("one")
    assert propose("trash", uids=[1, 7]).preview.notes == ["Not found, and so left out: 7."]
    assert "renumbered" in propose("trash", uids=[1], uidvalidity=5).preview.notes[0]


def test_starring_a_message_makes_its_trashing_stale_and_opening_it_does_not(world, mail, propose):
    mail.add("opened", "starred")
    opened, starred = (propose("trash", uids=[uid]) for uid in (1, 2))
    mail.flag("opened", "\\Seen")
    mail.flag("starred", "\\Flagged")
    assert world.approve(opened).status == "executed"
    with pytest.raises(StalePreview):
        world.approve(starred)


def test_flags_change_only_where_they_differ(mail, do):
    mail.add("plain", flags="Junk")
    mail.add("done", flags="\\Seen $Work")
    action = do("flag", query="ALL", add=["read", "$work"], remove=["junk"])
    assert action.result.affected_count == 1
    assert [flag.lower() for flag in mail.flags("plain")] == ["$work", "\\seen"]


@pytest.mark.parametrize(
    ("operation", "params", "cause"),
    [
        ("trash", {}, "Give query, uids, keys or latest"),
        ("trash", {"query": " "}, "Give query, uids, keys or latest"),
        ("trash", {"query": "x", "uids": [1]}, "only one of"),
        ("trash", {"uids": ["1:*"]}, "uids"),
        ("trash", {"uids": [True]}, "A UID is a number"),
        ("trash", {"keys": ["1"]}, "keys"),
        ("trash", {"query": "ALL", "folder": "trash"}, "never destroys"),
        ("trash", {"query": "ALL", "folder": "Nowhere"}, "no mail folder 'Nowhere'"),
        ("trash", {"query": "in:archive", "folder": "INBOX"}, "different folders"),
        ("move", {"latest": True, "destination": 'Bin"\r\nx DELETE Archive'}, "no mail folder"),
        ("flag", {"latest": True}, "Give add, remove"),
        ("flag", {"latest": True, "add": ["\\Deleted"]}, "Use trash instead"),
        ("flag", {"latest": True, "add": ["a \\Deleted"]}, "is not a flag"),
        ("flag", {"latest": True, "add": ["a)\r\nx EXPUNGE"]}, "is not a flag"),
        ("flag", {"latest": True, "add": ["seen"], "remove": ["\\Seen"]}, "both added and"),
        ("flag", {"latest": True, "add_labels": ["Archive"]}, "no labels"),
    ],
)
def test_a_wrong_operation_names_its_cause(mail, propose, operation, params, cause):
    mail.add("one")
    before = mail.dump()
    with pytest.raises(InvalidOperation, match=cause):
        propose(operation, **params)
    assert mail.dump() == before


@pytest.mark.parametrize(
    ("name", "on_the_wire"),
    [("Entwürfe & Co", "Entw&APw-rfe &- Co"), ("a (b) {3}", "a (b) {3}"), ("2026", "2026")],
)
def test_any_folder_name_works(world, mail, do, name, on_the_wire):
    mail.create(on_the_wire)
    mail.add("one", "two")
    before = mail.dump()
    do("move", query="ALL", destination=name)
    do("flag", query=f'in:"{name}"', add=["seen"])
    assert mail.subjects(on_the_wire) == ["one", "two"]
    assert world.roll_back().status == "rolled_back"
    assert mail.dump() == before


def test_trash_needs_delete_on_its_folder_by_whatever_name(world, mail):
    mail.add("one")
    mail.add("two", folder="Archive")
    writer = world.principal("writer", grants=[{"resource": "mail", "permissions": ["write"]}])
    moved = writer.propose("mail", "move", {"latest": True, "destination": "Bin"})
    assert "'delete' on 'INBOX'" in moved.validation.reasoning
    grant = {"resource": "mail", "permissions": ALL, "scope": ["INBOX"]}
    scoped = world.principal("scoped", grants=[grant])
    assert scoped.propose("mail", "trash", {"latest": True}).status == "pending"
    assert scoped.propose("mail", "archive", {"latest": True}).status == "blocked"
    assert scoped.propose("mail", "trash", {"query": "in:archive none"}).status == "blocked"
    key = world.agent.query("mail", folder="Archive")["rows"][0][0]
    for params in ({"query": "in:archive"}, {"folder": "Missing"}, {"keys": [key]}):
        with pytest.raises(Forbidden):
            scoped.query("mail", **params)


def test_a_move_to_any_folder_that_gets_emptied_needs_the_grant_to_delete(world, mail):
    emptied = ["Bin/Old", "Trash", "Junk", "Spam", "Spam/2020"]
    for folder in (*emptied, "Binder"):
        mail.create(folder)
    mail.add("one")
    writer = world.principal("writer", grants=[{"resource": "mail", "permissions": ALL[:2]}])
    moves = ({"latest": True, "destination": folder} for folder in (*emptied, "Binder"))
    statuses = [writer.propose("mail", "move", move).status for move in moves]
    assert statuses == ["blocked"] * len(emptied) + ["pending"]


def test_the_bounds_of_a_uid_are_described_in_json_schema(world, mail):
    uid = world.agent.describe("mail")["query"]["properties"]["uidvalidity"]["anyOf"][0]
    assert uid == {"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 2**32}


def test_a_model_is_told_what_was_left_out(world, mail):
    mail.add("one", "two")
    asked = shapes.Read(resource="mail", query={"uids": [1, 9]})
    assert "left out: 9" in read_tools.read(world.agent, asked)
    action = world.agent.propose("mail", "trash", {"query": "ALL", "max_results": 1})
    assert "1 more matched" in about_action(world.approve(action), "", to_wait="")


def test_an_unticked_message_stays(world, mail, propose):
    mail.add("one", "two", "three")
    action = propose("move", query="ALL", destination="Archive")
    key = next(c.key for c in world.admin.changes(action.id) if c.before["subject"] == "two")
    world.approve(edit(world, action, exclude=[key]))
    assert mail.subjects("Archive") == ["one", "three"]


def test_archiving_is_offered_in_place_of_trashing(world, mail, propose):
    mail.add("one", date=LONG_AGO)
    mail.add("two", date=datetime.now(UTC))
    action = propose("trash", query="ALL")
    assert action.validation.risks[0].affected_count == 1
    assert action.validation.suggested_alternative.action == "archive"
    edited = edit(world, action, alternative="archive")
    if edited.status != "executed":
        world.approve(edited)
    assert (mail.subjects("Archive"), mail.subjects("Bin")) == (["one", "two"], [])


def test_keys_follow_a_message_that_the_ledger_archived(world, mail, do):
    mail.add("one", "two")
    mail.add("there before", folder="Archive")
    keys = [row[0] for row in world.agent.query("mail")["rows"]]
    do("archive", keys=keys)
    do("trash", keys=keys)
    assert (mail.subjects("Archive"), mail.subjects("Bin")) == (["there before"], ["one", "two"])


def test_no_subject_or_folder_reaches_an_event_or_the_markers(world, mail, do):
    mail.create("Clinic")
    mail.add("diagnosis")
    do("move", query="diagnosis", destination="Clinic")
    world.roll_back()
    kept = left_in(world.home) + str(list(world.admin.events()))
    assert "receipt" in kept
    assert not [word for word in ("diagnosis", "Clinic", "shop@") if word in kept]
