"""A decision that names the state it was drawn from is refused once that has moved on."""

import pytest

from safety_ledger.api.cli.demo.crm import write
from safety_ledger.domain import errors
from support.folder_oracle import Folder
from support.processes import cli

LEADS = """
CREATE TABLE leads (id INTEGER PRIMARY KEY, status TEXT, archived_at TEXT);
CREATE TABLE deals (id INTEGER PRIMARY KEY, lead_id INT REFERENCES leads ON DELETE %s);
WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT 40)
INSERT INTO leads SELECT id, iif(id <= 3, 'cold', 'warm'), NULL FROM n;
INSERT INTO deals VALUES (1, 1);
"""
COLD = "DELETE FROM leads WHERE status = 'cold'"
ARCHIVED = "SELECT count(*) FROM leads WHERE archived_at IS NOT NULL"


@pytest.fixture(params=["SET NULL", "RESTRICT"], ids=["previewed", "stopped by a key"])
def leads(request, world, guard):
    world.admin.set_stage("agent", "autonomous", "Trusted")
    return guard(LEADS % request.param)


@pytest.fixture
def cool(tmp_path):
    return lambda n: write(tmp_path / "db.db", f"UPDATE leads SET status = 'cold' WHERE id <= {n}")


def archive(world, action):
    return world.reviewer.edit(action.id, alternative="archive", seen=action.state)


def test_an_alternative_is_shown_afresh_when_more_rows_match(world, leads, cool):
    action = world.propose(COLD)
    cool(30)
    with pytest.raises(errors.StalePreview, match=r"3[01] instead of [34]") as refused:
        archive(world, action)
    assert leads.rows(ARCHIVED) == [(0,)]
    with pytest.raises(errors.StalePreview, match="changed since you saw it"):
        archive(world, action)

    afresh = refused.value.action
    assert "30" in afresh.validation.suggested_alternative.description
    assert archive(world, afresh).preview.affected_count == 30


def test_rows_that_keep_coming_do_not_stop_an_edit_which_then_waits(world, leads, cool):
    action = world.propose(COLD)
    cool(4)
    with pytest.raises(errors.StalePreview) as refused:
        archive(world, action)
    cool(5)
    assert archive(world, refused.value.action).held_detail.startswith("It was edited")
    assert leads.rows(ARCHIVED) == [(0,)]


def test_other_values_in_the_same_rows_do_not_stop_an_alternative(world, leads, tmp_path):
    action = world.propose(COLD)
    write(tmp_path / "db.db", "UPDATE leads SET status = 'hot' WHERE id = 40")
    write(tmp_path / "db.db", "UPDATE leads SET archived_at = 'then' WHERE id = 2")
    assert archive(world, action).preview.affected_count == 2


def test_rows_that_are_looked_up_again_are_checked_for_a_client_that_names_no_state(
    world, guard, cool
):
    guard(LEADS % "RESTRICT")
    action = world.propose(COLD)
    cool(30)
    with pytest.raises(errors.StalePreview, match="30 instead of 3"):
        world.reviewer.edit(action.id, alternative="archive")


def test_a_rewritten_statement_waits_though_its_proposer_needs_nobody(world, leads):
    action = world.propose(COLD)
    params = {"statement": "UPDATE leads SET status = 'warm' WHERE id = 2"}
    new = world.reviewer.edit(action.id, params=params, seen=action.state)
    assert (new.status, new.validation.validation_level) == ("pending", "approved")
    assert world.reviewer.approve(new.id, new.preview.digest, seen=new.state).status == "executed"


@pytest.mark.parametrize(
    "decide",
    [
        lambda it, id, seen: it.reject(id, seen=seen),
        lambda it, id, seen: it.cancel(id, seen=seen),
        lambda it, id, seen: it.execute(id, seen=seen),
        lambda it, id, seen: it.edit(id, exclude=["10"], seen=seen),
    ],
    ids=["reject", "cancel", "execute", "edit"],
)
def test_a_decision_is_refused_with_what_someone_else_did_meanwhile(world, shop, decide):
    action = world.propose("DELETE FROM orders WHERE id < 12", execute="manual")
    approved = world.approve(action)
    with pytest.raises(errors.StalePreview, match="admin approved it"):
        decide(world.reviewer, action.id, action.state)
    with pytest.raises(errors.InvalidRequest, match="'seen' must be"):
        decide(world.reviewer, action.id, "yesterday")
    assert world.admin.action(action.id) == approved
    decide(world.reviewer, action.id, approved.state)
    assert world.admin.action(action.id).status != "approved"


def test_only_the_unknown_outcome_that_was_seen_is_settled(world):
    world.admin.add_resource("tools", "caller://")
    call = world.agent.propose("tools", "send", {})
    world.agent.claim(world.approve(call).id)
    unknown = world.agent.report(call.id, "unknown")
    with pytest.raises(errors.StalePreview, match="unknown outcome"):
        world.reviewer.settle(call.id, took_effect=True, message="Sent", seen=call.state)
    done = world.reviewer.settle(call.id, took_effect=True, message="Sent", seen=unknown.state)
    assert done.status == "executed"


def test_a_file_that_has_come_since_is_shown_before_others_are_left_out(world, tmp_path):
    folder = Folder(tmp_path / "files", {"a.log": "a", "b.log": "b"})
    world.admin.add_resource("files", folder.url)
    action = world.agent.propose("files", "delete", {"glob": "*.log"})
    folder.write("c.log", "c")
    with pytest.raises(errors.StalePreview, match="3 instead of 2") as refused:
        world.reviewer.edit(action.id, exclude=["a.log"], seen=action.state)
    new = world.reviewer.edit(action.id, exclude=["a.log"], seen=refused.value.action.state)
    assert new.params == {"paths": ["b.log", "c.log"]}


def test_the_command_line_edits_what_it_printed(world, guard, cool):
    leads, env = guard(LEADS % "SET NULL"), world.environment()
    action = world.propose(COLD)
    assert f"State {action.state}," in cli("show", action.id, env=env).stdout
    cool(30)

    asked = cli("edit", action.id, "--alternative", "archive", env=env, typed="yes\n")
    assert (asked.returncode, "31 instead of 4" in asked.stderr) == (1, True)
    told = cli("reject", action.id, "--seen", action.state, env=world.environment("reviewer"))
    assert (told.returncode, "It has a new preview" in told.stderr) == (1, True)
    assert leads.rows(ARCHIVED) == [(0,)]
