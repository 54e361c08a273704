import pytest

from safety_ledger.domain import errors
from support.processes import cli, eventually, killed

CLOSE = ("set_status", {"id": 1, "status": "closed"})


def propose(world, tool, params, **more):
    return world.agent.propose("desk", tool, params, run_id="run", **more)


def test_a_call_is_previewed_sent_once_with_a_key_and_compensated(world, desk):
    action = propose(world, *CLOSE)
    assert (action.preview.reversibility, desk.changes()) == ("compensable", [])

    done = world.approve(action)
    world.agent.execute(action.id)

    [(_, _, headers, body)] = [it for it in desk.requests if it[0] == "PATCH"]
    assert (body, bool(headers["Idempotency-Key"])) == ({"status": "closed"}, True)
    assert done.result.output["status"] == "closed"
    desk.tickets["1"]["title"] = "Theirs"
    report = world.roll_back()
    assert (report.status, report.actions[0].verified) == ("rolled_back", True)
    assert desk.tickets["1"] == {"title": "Theirs", "status": "open"}


def test_a_field_that_the_service_changes_by_itself_is_named_with_the_remedy(world, desk):
    world.restart(desk.settings().replace('ignore = ["version"]', ""))
    world.approve(propose(world, *CLOSE))
    [conflict] = world.roll_back().conflicts
    assert "not back in 'version'" in conflict.reason
    assert 'ignore = ["version"]' in conflict.reason


def test_a_call_is_not_redone(world, desk):
    world.approve(propose(world, *CLOSE))
    world.roll_back()
    assert "Propose it again" in world.reviewer.redo("run").conflicts[0].reason
    assert desk.tickets["1"]["status"] == "open"


def test_without_a_read_a_compensation_is_not_called_verified(world, desk):
    world.approve(propose(world, "open", {"title": "New"}))
    report = world.roll_back()
    assert (report.status, report.actions[0].verified, set(desk.tickets)) == (
        "rolled_back",
        False,
        {"1", "2"},
    )


def test_a_call_with_no_inverse_is_labelled_and_counts_as_a_conflict(world, desk):
    action = propose(world, "erase", {"id": 1})
    assert (action.preview.reversibility, action.validation.validation_level) == (
        "irreversible",
        "requires_review",
    )
    world.approve(action)
    report = world.roll_back()
    assert (report.status, report.conflicts[0].reason) == (
        "conflict",
        "This action is irreversible.",
    )
    writer = world.principal("writer", grants=[{"resource": "desk", "permissions": ["write"]}])
    assert writer.propose("desk", "erase", {"id": 2}).status == "blocked"


def test_a_compensation_that_did_not_work_is_no_success(world, desk):
    action = world.approve(propose(world, *CLOSE))
    desk.misbehave = "pretend"
    report = world.roll_back()
    assert (report.status, world.agent.action(action.id).status) == ("partial", "unknown")
    world.reviewer.settle(action.id, took_effect=False, message="It is still closed")
    assert (world.roll_back().status, desk.tickets["1"]["status"]) == ("rolled_back", "open")


@pytest.mark.parametrize("fault", [500, 504, 408, 307, "drop", "hang"])
def test_an_outcome_that_nobody_knows_is_never_retried(world, desk, fault):
    world.restart(desk.settings(timeout=2 if fault == "hang" else 60))
    desk.misbehave = fault
    action = world.approve(propose(world, *CLOSE))

    world.ledger.recovery.catch_up()

    assert (action.status, world.agent.execute(action.id).status) == ("unknown", "unknown")
    assert desk.changes() == [("PATCH", "/tickets/1")]
    assert "unknown" in world.roll_back().conflicts[0].reason
    with pytest.raises(errors.Forbidden):
        world.agent.settle(action.id, took_effect=False, message="Trust me")
    assert world.reviewer.settle(action.id, took_effect=False, message="Looked").status == "failed"
    assert world.roll_back().status == "rolled_back"


def test_a_kill_during_the_call_leaves_it_unknown_until_a_person_settles_it(world, desk):
    action = world.approve(propose(world, "erase", {"id": 1}, execute="manual"))
    sending = "infrastructure.resources.tools.sending:Sender.change"
    killed(world.environment("agent"), f"client.execute({action.id!r})", sending, after=True)
    eventually(
        lambda: (
            world.ledger.recovery.catch_up() or world.agent.action(action.id).status == "unknown"
        )
    )

    settled = cli(
        "settle", action.id, "--took-effect", "-m", "It is gone", env=world.environment("reviewer")
    )

    assert (settled.returncode, world.agent.action(action.id).status) == (0, "executed")
    assert desk.changes() == [("DELETE", "/tickets/1")]


def test_a_refusal_fails_and_a_busy_service_is_asked_again_under_the_same_key(world, desk):
    desk.misbehave = 403
    assert "403" in world.approve(propose(world, *CLOSE)).error.detail
    desk.misbehave, action = 429, propose(world, *CLOSE)
    with pytest.raises(errors.ResourceUnavailable):
        world.approve(action)
    assert world.agent.execute(action.id).status == "executed"
    refused, busy, done = (it[2]["Idempotency-Key"] for it in desk.requests if it[0] == "PATCH")
    assert refused != busy == done


@pytest.mark.parametrize(
    ("id", "path"),
    [
        ("a/b?c#d", "a%2Fb%3Fc%23d"),
        ("@x", "%40x"),
        ("${HOME}", "%24%7BHOME%7D"),
        ("é \r\n", "%C3%A9%20%0D%0A"),
    ],
)
def test_a_parameter_stays_one_piece_of_the_path(world, desk, id, path):
    world.approve(propose(world, "erase", {"id": id}))
    assert desk.changes() == [("DELETE", f"/tickets/{path}")]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"id": "..", "status": "x"}, "cannot be empty"),
        ({"id": "1/../../admin", "status": "x"}, "cannot be empty"),
        ({"id": 1, "status": 5}, "params.status: 5 is not of type 'string'"),
        ({"id": 1}, "'status' is a required property"),
        ({"id": 99, "status": "x"}, None),
    ],
)
def test_a_call_that_cannot_be_made_or_undone_is_refused(world, desk, params, cause):
    if cause is None:  # There is no ticket 99, so nothing to compensate to.
        assert propose(world, "set_status", params).preview.reversibility == "irreversible"
    else:
        with pytest.raises(errors.InvalidOperation, match=cause):
            propose(world, "set_status", params)
    assert desk.changes() == []


def test_a_secret_is_sent_and_never_stored(world, service, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "key-from-the-environment")
    headers = '/tickets", headers = { Authorization = "Bearer ${DESK_KEY}", X-Title = "{title}" } }'
    world.restart(service.settings().replace('/tickets" }', headers))
    world.admin.add_resource("desk", "tools://")
    with pytest.raises(errors.InvalidOperation, match="header"):
        propose(world, "open", {"title": "x\r\nHost: elsewhere"})
    world.approve(propose(world, "open", {"title": "New"}))
    assert service.requests[-1][2]["Authorization"] == "Bearer key-from-the-environment"
    assert not any(b"key-from" in path.read_bytes() for path in world.home.glob("ledger.db*"))


def test_a_changed_declaration_makes_it_stale(world, desk):
    action = propose(world, *CLOSE)
    world.restart(
        desk.settings().replace('request = { method = "PATCH"', 'request = { method = "PUT"')
    )
    with pytest.raises(errors.StalePreview):
        world.approve(action)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ('url = "http://{id}/x"', "fixed host"),
        ('url = "http://127.0.0.1{id}/x"', "fixed host"),
        ('url = "http://127.0.0.1:{id}"', "fixed host"),
        ('url = "${BASE}{id}"', "fixed host"),
        ('url = "{id}"', "must start with"),
        ('url = "http://127.0.0.1/", headers = { Host = "{id}" }', "cannot hold a parameter"),
        ('url = "http://127.0.0.1/{idd}"', "uses {idd}"),
        ('url = "http://127.0.0.1/", body.fixed = 1', "no request uses the parameter 'id'"),
    ],
)
def test_no_declaration_lets_a_parameter_choose_the_host(world, request_, cause):
    tool = f'parameters.properties.id = {{}}\nrequest = {{ method = "post", {request_} }}'
    with pytest.raises(errors.InvalidSettings, match=cause):
        world.restart(f"[tools.desk.call]\n{tool}")


def test_a_compensation_is_never_sent_without_what_names_its_object(world, service):
    world.restart(service.settings().replace('/{result.id}" }', '", query.id = "{result.id}" }'))
    world.admin.add_resource("desk", "tools://")
    service.misbehave = "drop"
    action = world.approve(propose(world, "open", {"title": "New"}))
    world.reviewer.settle(action.id, took_effect=True, message="It is there")
    assert "needs result.id" in world.roll_back().conflicts[0].reason
    assert service.changes() == [("POST", "/tickets")]
