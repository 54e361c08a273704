"""The first eight characters of an action's ID, which lists print, stand for it everywhere."""

from uuid import UUID

import pytest

from safety_ledger.application.actions import draft
from safety_ledger.domain.errors import InvalidRequest, NotFound
from support.world import ALL, choice

RENAME = "UPDATE customers SET name = '{}' WHERE id = 1"


def test_every_route_of_an_action_answers_as_it_does_to_the_whole_id(world, shop):
    action, http = world.do(RENAME.format("a")), world.http("admin")
    paths = http.get("/openapi.json").json()["paths"]
    tried = [(way, path) for path in paths if "/actions/{id}" in path for way in paths[path]]
    for method, path in tried:
        query = {"at": "2999-01-01T00:00:00Z"} if "/audit/" in path else {}
        short, whole = (
            http.request(method, path.format(id=id), params=query)
            for id in (action.id[:8], action.id)
        )
        assert (short.status_code, short.json()) == (whole.status_code, whole.json()), path
    assert len(tried) >= 16


def test_it_approves_filters_rates_and_rolls_back(world, shop):
    first, waiting = world.do(RENAME.format("a")), world.propose(RENAME.format("b"))
    short = waiting.id[:8].upper()

    assert world.reviewer.approve(short, waiting.preview.digest).status == "executed"
    assert world.event_types(action_id=short) == world.event_types(action_id=waiting.id) != []
    world.reviewer.rate("agent", 5, action_id=short)
    assert (
        "action.executed"
        in world.http("admin").get("/v1/audit/export", params={"action_id": short}).text
    )

    assert [it.action_id for it in world.roll_back(after=first.id[:8]).actions] == [waiting.id]
    shop.write(RENAME.format("theirs"))
    [conflict] = world.roll_back(only=first.id[:8], dry_run=True).conflicts
    taken = choice(conflict, "before") | {"action_id": first.id[:8]}
    assert world.roll_back(only=first.id[:8], resolutions=[taken]).restored_count == 1


def test_a_shared_beginning_is_refused_but_only_among_what_the_caller_sees(
    world, shop, monkeypatch
):
    ids = [UUID(f"abcdef12-{n}000-4000-8000-000000000000") for n in (1, 2)]
    monkeypatch.setattr(draft, "uuid4", iter(ids).__next__)
    other = world.principal("other", "agent", [{"resource": "*", "permissions": ALL}])
    mine = world.propose(RENAME.format("a"))
    theirs = other.propose("db", "sql", {"statement": RENAME.format("b")})

    with pytest.raises(InvalidRequest, match=f"{mine.id}, {theirs.id}"):
        world.reviewer.cancel("abcdef12")
    assert world.reviewer.action("abcdef12-2").id == theirs.id
    assert world.agent.action("abcdef12").id == mine.id
    with pytest.raises(NotFound, match="abcdef12-2"):
        world.agent.action("abcdef12-2")
