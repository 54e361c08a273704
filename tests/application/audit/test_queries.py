"""Finding events and actions, and what each role may see."""

import pytest

from safety_ledger.domain.errors import Forbidden, InvalidRequest, NotFound


@pytest.fixture
def store_url(each_store):
    return each_store


def test_actions_and_their_events_are_found_by_every_filter(world, story):
    at = story.at
    for filters, expected in [
        ({"run_id": "run"}, "rename wipe"),
        ({"principal": "other"}, "theirs waiting"),
        ({"approver": "reviewer"}, "rename"),
        ({"approver": "admin"}, "wipe"),
        ({"resource": "db", "status": ["blocked", "pending"]}, "drop waiting"),
        ({"resource": "elsewhere"}, ""),
        ({"collection": "orders"}, "wipe"),
        ({"collection": "customers", "key": "1"}, "rename wipe theirs"),
        ({"key": "1"}, "rename wipe theirs waiting"),
        ({"key": "12"}, "wipe"),
        ({"status": "compensated", "collection": "customers"}, "wipe"),
        ({"status": "executed", "collection": "customers"}, "rename"),
        ({"level": "blocked"}, "wipe drop"),
        ({"category": "data_loss", "collection": "orders"}, "wipe"),
        ({"category": "compliance"}, ""),
        ({"overridden": True}, "wipe"),
        ({"since": at(10), "until": at(11)}, "wipe"),
        ({"until": at(10)}, "rename"),
        ({"since": at(60), "principal": "agent", "level": "blocked"}, "drop"),
        ({"principal": "x" * 5_000}, ""),
    ]:
        found = [story.names[it.id] for it in world.admin.actions(limit=1, **filters)]
        assert found == expected.split(), filters
        newest = [story.names[it.id] for it in world.admin.actions(order="newest", **filters)]
        assert newest == found[::-1], filters
        events = [it for it in world.admin.events(**filters) if it.type.startswith("action.")]
        assert {story.names[it.action_id] for it in events} == set(found), filters

    assert world.event_types(overridden=True) == world.event_types(action_id=story.wipe.id)
    refused = world.admin.events(type="refusal.recorded", actor="agent", code="FORBIDDEN")
    assert [story.names[it.action_id] for it in refused] == ["waiting", "drop"]
    assert world.event_types(principal="other")[0] == "principal.created"
    assert world.event_types(resource="db")[0] == "resource.added"
    everything = [it.position for it in world.admin.events(limit=7)]
    assert everything == list(range(1, len(everything) + 1))


def test_an_agent_sees_only_its_own(world, story):
    agent, theirs = world.agent, story.waiting.id
    own = list(agent.events())
    assert {it.run_id for it in own} == {"run", "second"}
    assert {"run.rollback_finished", "action.approved", "refusal.recorded"} <= {e.type for e in own}
    for filters in ({"run_id": "theirs"}, {"action_id": theirs}, {"principal": "other"}):
        assert list(agent.events(**filters)) == []
    assert [it.id for it in agent.actions(collection="other")] == []
    assert {it.principal for it in agent.totals()} == {"agent"}
    assert list(agent.totals(principal="other")) == []
    stream = world.http("agent").get("/v1/audit/stream", params={"after": 0, "follow": False})
    assert stream.text.count("\ndata: ") == len(own)
    for hidden in (
        lambda: list(agent.timeline("theirs")),
        lambda: agent.run_at("theirs", story.at(9_000)),
        lambda: agent.action_at(theirs, story.at(9_000)),
    ):
        with pytest.raises(NotFound):
            hidden()
    for refused in (
        lambda: list(agent.blame("db", "customers", 1)),
        lambda: list(agent.events(key="1")),
        lambda: list(agent.actions(key="1")),
        lambda: list(agent.export()),
        lambda: agent.inclusion_proof(1),
        agent.checkpoint,
        agent.verify,
        agent.rebuild,
        world.reviewer.rebuild,
    ):
        with pytest.raises(Forbidden):
            refused()


def test_blame_tells_who_changed_a_row_why_and_whether_it_was_undone(world, story):
    rename, wipe = world.reviewer.blame("db", "customers", 1, limit=1)
    assert (rename.before["name"], rename.after["name"], rename.kind) == ("one", "uno", "updated")
    assert (rename.proposer, rename.reason, rename.undone) == ("agent", "Spanish", False)
    assert [(it.by, it.message) for it in rename.approvals] == [("reviewer", "Fine by me")]
    assert (wipe.before["name"], wipe.after, wipe.executed_at) == ("uno", None, story.at(14))
    assert (wipe.undone, wipe.undone_by, wipe.undone_at) == (True, "reviewer", story.at(20))
    assert wipe.approvals[0].override
    [cascaded] = world.reviewer.blame("db", "orders", 11)
    assert (cascaded.action_id, cascaded.before["total"]) == (story.wipe.id, 20.0)
    tried = world.reviewer.blame("db", "customers", 1, attempts=True, order="newest", limit=2)
    assert [it.status for it in tried] == ["rejected", "compensated", "executed"]
    assert list(world.reviewer.blame("db", "customers", 99)) == []
    with pytest.raises(NotFound, match="never been a resource"):
        list(world.reviewer.blame("bd", "customers", 1))


def test_a_timeline_and_the_state_at_past_moments(world, story):
    told = [(it.actor, it.summary, it.words) for it in world.agent.timeline("run", limit=5)]
    for line in [
        ("agent", "Proposed sql on db", "Spanish"),
        ("reviewer", "Approved", "Fine by me"),
        ("admin", "Overrode the block", "Agreed"),
        ("ledger", "Undone: 6 restored, verified", None),
    ]:
        assert line in told
    for minute, status in ((10, "blocked"), (13, "blocked"), (14, "executed"), (20, "compensated")):
        then = world.agent.action_at(story.wipe.id, story.at(minute))
        assert (then.status, bool(then.approvals)) == (status, minute >= 14)
        run = world.agent.run_at("run", story.at(minute))
        assert run.actions == {story.rename.id: "executed", story.wipe.id: status}
    assert world.agent.run_at("run", story.at(1)).counts == {"pending": 1}
    with pytest.raises(NotFound, match="did not exist yet"):
        world.agent.action_at(story.wipe.id, story.at(9))


def test_totals_by_day_and_agent(world, story):
    one, two = story.at(0).date(), story.at(24 * 60).date()
    rows = [tuple(dict(it).values()) for it in world.admin.totals(limit=1)]
    # Proposed, blocked, overridden, rejected, executed, rolled back, approved, mean and max wait.
    assert rows == [
        (one, "agent", 2, 1, 1, 0, 2, 1, 2, 180, 240),
        (two, "agent", 1, 1, 0, 0, 0, 0, 0, None, None),
        (two, "other", 2, 0, 0, 1, 0, 0, 0, None, None),
    ]
    assert [it.day for it in world.admin.totals(principal="agent", first_day=two)] == [two]
    assert [it.day for it in world.admin.totals(last_day=one)] == [one]


def test_bad_questions_get_clear_answers(world, shop):
    for path, query in [
        ("events", {"since": "yesterday"}),
        ("events", {"since": "0001-01-01T00:00:00+14:00"}),
        ("events", {"level": "fine"}),
        ("events", {"cursor": "9" * 30}),
        ("blame", {"resource": "db", "collection": "c", "key": "1", "cursor": "1"}),
        ("totals", {"cursor": "monday"}),
        ("stream", {"after": 999}),
        ("inclusion", {"position": 999}),
        ("consistency", {"earlier": 0}),
        ("export", {"format": "csv", "contents": True}),
    ]:
        with pytest.raises(InvalidRequest):
            world.admin.get(f"/v1/audit/{path}", **query)
    assert world.event_types(since="2001-01-01") == world.event_types()
