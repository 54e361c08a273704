from datetime import timedelta

import pytest
from freezegun import freeze_time

from safety_ledger.domain import errors
from support.world import ALL, counts

BUMP = "UPDATE customers SET n = n + 1 WHERE id = 1"
N = "SELECT n FROM customers WHERE id = 1"


def test_a_proposal_changes_nothing_until_it_is_approved(world, shop):
    action = world.propose("DELETE FROM customers WHERE id = 1")
    assert (action.status, action.result) == ("pending", None)
    assert counts(action.preview) == {"customers": (0, 0, 1), "orders": (0, 0, 2)}
    assert action.preview.affected_count == len(list(world.agent.changes(action.id, limit=2))) == 3
    assert shop.one("SELECT count(*) FROM orders") == 3

    done = world.reviewer.approve(action.id, action.preview.digest, message="Fine")

    assert (done.status, counts(done.result)) == ("executed", counts(action.preview))
    assert [(it.by, it.message) for it in done.approvals] == [("reviewer", "Fine")]
    assert shop.rows("SELECT id FROM orders") == [(12,)]


def test_other_rows_in_the_same_number_are_a_new_question(world, shop):
    shop.write("INSERT INTO other VALUES (1, 'old'), (2, 'new')")
    action = world.propose("DELETE FROM other WHERE note = 'old'")
    shop.write("UPDATE other SET note = iif(id = 2, 'old', 'new')")

    with pytest.raises(errors.StalePreview) as stale:
        world.approve(action)

    again = stale.value.action
    assert (again.id, again.status, again.approvals) == (action.id, "pending", [])
    assert again.stale_preview.digest == action.preview.digest != again.preview.digest
    assert shop.one("SELECT count(*) FROM other") == 2
    with pytest.raises(errors.StalePreview):
        world.approve(action)
    assert world.approve(again).status == "executed"
    assert shop.rows("SELECT id FROM other") == [(1,)]


def test_a_wrong_digest_approves_nothing(world, shop):
    action = world.propose(BUMP)
    with pytest.raises(errors.StalePreview):
        world.reviewer.approve(action.id, "0" * 64)
    assert (world.agent.action(action.id).status, shop.one(N)) == ("pending", 0)
    assert world.refusals() == [("approve", "STALE_PREVIEW")]


@pytest.mark.parametrize(("step", "status"), [("reject", "rejected"), ("cancel", "cancelled")])
def test_a_declined_action_never_runs(world, shop, step, status):
    action = world.propose(BUMP)
    declined = getattr(world.reviewer, step)(action.id, "No")
    assert (declined.status, declined.message) == (status, "No")
    with pytest.raises(errors.InvalidState, match=status):
        world.agent.execute(action.id)
    with pytest.raises(errors.InvalidState, match=status):
        world.approve(action)
    assert shop.one(N) == 0


def test_approving_one_action_runs_only_that_one(world, shop):
    first = world.propose(BUMP)
    world.approve(world.propose("UPDATE customers SET n = 7 WHERE id = 2"))
    assert world.agent.action(first.id).status == "pending"
    assert shop.rows("SELECT n FROM customers") == [(0,), (7,), (0,)]


def test_nobody_approves_their_own_action(world, shop):
    action = world.admin.propose("db", "sql", {"statement": BUMP}, confidence=0.1)
    with pytest.raises(errors.SelfApproval):
        world.admin.approve(action.id, action.preview.digest)
    with pytest.raises(errors.ConfirmationRequired):
        world.admin.execute(action.id, confirm=True)
    assert shop.one(N) == 0


def test_an_agent_can_neither_approve_nor_confirm(world, shop):
    action = world.propose(BUMP)
    with pytest.raises(errors.Forbidden):
        world.agent.approve(action.id, action.preview.digest)
    with pytest.raises(errors.ConfirmationRequired):
        world.agent.execute(action.id, confirm=True)
    assert shop.one(N) == 0
    assert world.refusals() == [("approve", "FORBIDDEN"), ("execute", "CONFIRMATION_REQUIRED")]


def test_a_person_confirms_their_own_warning(world, shop):
    world.restart("checker.bulk_above = 1")
    action = world.reviewer.propose("db", "delete", {"table": "orders", "ids": [10, 11]})
    assert (action.validation.validation_level, action.status) == ("warning", "pending")
    with pytest.raises(errors.ConfirmationRequired):
        world.reviewer.execute(action.id)
    with pytest.raises(errors.ConfirmationRequired):
        world.admin.execute(action.id, confirm=True)
    assert world.reviewer.execute(action.id, confirm=True).status == "executed"


def test_a_manual_action_waits_for_execute(world, shop):
    action = world.approve(world.propose(BUMP, execute="manual"))
    world.ledger.recovery.catch_up()
    assert (world.agent.action(action.id).status, shop.one(N)) == ("approved", 0)
    assert (world.agent.execute(action.id).status, shop.one(N)) == ("executed", 1)


@pytest.mark.parametrize(("hours", "status", "n"), [(23.9, "executed", 1), (24, "expired", 0)])
def test_an_approval_lasts_a_day(world, shop, hours, status, n):
    with freeze_time() as clock:
        action = world.approve(world.propose(BUMP, execute="manual"))
        clock.tick(timedelta(hours=hours))
        if status == "expired":
            with pytest.raises(errors.InvalidState, match="expired"):
                world.agent.execute(action.id)
        else:
            world.agent.execute(action.id)
    assert (world.agent.action(action.id).status, shop.one(N)) == (status, n)


def test_a_freeze_stops_approved_work_and_not_a_persons_rollback(world, shop):
    world.do(BUMP)
    approved = world.approve(world.propose(BUMP, execute="manual", run="other"))
    world.admin.freeze("Release day")

    with pytest.raises(errors.Frozen, match="Release day"):
        world.agent.execute(approved.id)
    with pytest.raises(errors.Frozen):
        world.propose(BUMP)

    assert (world.roll_back().status, shop.one(N)) == ("rolled_back", 0)
    assert world.refusals() == [("execute", "FROZEN"), ("propose", "FROZEN")]


def test_an_agent_has_only_what_it_is_granted(world, shop):
    stranger = world.principal("stranger", grants=[{"resource": "elsewhere", "permissions": ALL}])
    with pytest.raises(errors.Forbidden, match="no grant"):
        stranger.propose("db", "sql", {"statement": BUMP})
    with pytest.raises(errors.Forbidden):
        stranger.query("db", N)

    writer = world.principal("writer", grants=[{"resource": "db", "permissions": ["write"]}])
    action = writer.propose(
        "db", "sql", {"statement": "REPLACE INTO customers VALUES (9, 'x', '1@example.com', 0)"}
    )
    assert (action.status, action.validation.overridable) == ("blocked", False)
    with pytest.raises(errors.Blocked):
        world.approve(action)
    with pytest.raises(errors.Forbidden):
        list(writer.changes(action.id))


def test_grants_are_checked_again_at_execution(world, shop):
    action = world.approve(world.propose(BUMP, execute="manual"))
    world.admin.set_grants("agent", [])
    with pytest.raises(errors.Forbidden, match="no longer"):
        world.reviewer.execute(action.id)
    assert shop.one(N) == 0


def test_a_run_belongs_to_the_principal_that_opened_it(world, shop):
    action = world.propose(BUMP)
    other = world.principal("other", grants=[{"resource": "db", "permissions": ALL}])
    with pytest.raises(errors.Forbidden, match="another principal"):
        other.propose("db", "sql", {"statement": BUMP}, run_id="run")
    for call in (other.action, other.cancel, other.execute):
        with pytest.raises(errors.NotFound):
            call(action.id)
    assert list(other.actions()) == list(other.runs()) == []


def test_a_check_that_fails_blocks(world, shop, monkeypatch):
    monkeypatch.setattr(type(world.ledger.registry.resource("db")), "inspect", lambda *_: 1 / 0)
    action = world.admin.propose("db", "sql", {"statement": BUMP})
    assert (action.status, shop.one(N)) == ("blocked", 0)
    assert "ZeroDivisionError" in action.validation.reasoning


def test_an_action_never_reaches_a_new_resource_under_an_old_name(world, shop, tmp_path):
    action = world.propose(BUMP)
    world.admin.remove_resource("db")
    (tmp_path / "twin.db").write_bytes(shop.path.read_bytes())
    world.admin.add_resource("db", f"sqlite://{tmp_path}/twin.db")
    failed = world.approve(action)
    assert (failed.status, "was removed" in failed.error.detail) == ("failed", True)


def test_no_event_holds_contents_or_a_token(world, shop):
    statement = "UPDATE customers SET name = 'SECRET-VALUE' WHERE email = '1@example.com'"
    action = world.propose(statement, reason="SECRET-REASON")
    world.reviewer.approve(action.id, action.preview.digest, message="SECRET-MESSAGE")
    with pytest.raises(errors.InvalidOperation):
        world.propose("DELETE FROM SECRET_TABLE")
    shop.write("UPDATE customers SET name = 'SECRET-LATER'")
    world.roll_back()

    log = b"".join(state for (state,) in world.ledger.store.db.execute("SELECT state FROM events"))
    for secret in ("SECRET", "example.com", str(shop.path), *world.tokens.values()):
        assert secret.encode() not in log


def test_an_approval_during_a_freeze_says_that_it_stands(world, shop):
    action = world.propose(BUMP)
    world.admin.freeze("Release day")
    with pytest.raises(errors.Frozen, match="approval stands") as refusal:
        world.approve(action)
    assert (refusal.value.action.status, shop.one(N)) == ("approved", 0)


def test_a_new_url_must_lead_to_the_same_data(world, shop, tmp_path):
    (tmp_path / "lookalike.db").write_bytes(shop.path.read_bytes())
    world.do(BUMP)
    with pytest.raises(errors.InvalidRequest, match="no trace"):
        world.admin.add_resource("db", f"sqlite://{tmp_path}/lookalike.db", replace=True)
    shop.path = shop.path.rename(tmp_path / "moved.db")
    world.admin.add_resource("db", f"sqlite://{shop.path}", replace=True)
    assert (world.roll_back().status, shop.one(N)) == ("rolled_back", 0)
