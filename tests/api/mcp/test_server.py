from datetime import timedelta

import httpx2
import pytest

from safety_ledger.api.agent_tools import proposing
from support.mcp_host import field, over_http, over_stdio
from support.processes import cli
from support.served import BUMP


@pytest.fixture
def host(scene):
    with over_http(scene.url, scene.token("agent")) as host:
        yield host


def propose(host, scene, params=BUMP, **more):
    return host.say("propose", resource=scene.db, operation="sql", params=params, **more)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_model_looks_proposes_and_waits(scene, transport, mode):
    with (
        over_stdio(scene.environment(), mode=mode)
        if transport == "stdio"
        else over_http(scene.url, scene.token("agent"), mode=mode)
    ) as host:
        assert host.say("list_resources") == f"{scene.db} (sqlite)\n{scene.tools} (caller)"
        assert '"name":"archived_at"' in host.say("describe_resource", resource=scene.db)
        query = {"statement": "SELECT text FROM notes WHERE id = 2"}
        assert '["two"]' in host.say("read", resource=scene.db, query=query)

        held = propose(host, scene, reason="Count it")
        id = field("action_id", held)
        assert held.startswith("HELD")
        for part in ("1 updated in notes", "supervised", f"{scene.url}/actions/{id}"):
            assert part in held
        assert len(held) < 600
        assert host.say("wait_for_decision", action_id=id, seconds=0).startswith("HELD")
        assert (propose(host, scene, reason="Again"), scene.bumps()) == (held, 0)

        waiting = host.begin("wait_for_decision", action_id=id, seconds=200)
        scene.approve()
        assert waiting.result().content[0].text.startswith("EXECUTED")
        assert "only a reviewer" in host.say("roll_back_run", run_id=field("run_id", held))
    assert (scene.bumps(), scene.statuses()) == (1, ["executed"])


def test_no_tool_decides_and_the_hints_are_true(scene, host):
    tools = {tool.name: tool for tool in host.ask("list_tools").tools}
    reads = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
    destroys = {name for name, tool in tools.items() if tool.annotations.destructive_hint}
    assert reads == {
        "list_resources",
        "describe_resource",
        "read",
        "wait_for_decision",
        "list_changes",
    }
    assert destroys == {"propose", "take_alternative", "roll_back_run"}
    assert set(tools) - reads - destroys == {"cancel_action"}
    assert "There is no tool 'approve'" in host.say("approve")
    for smuggled in ("confirm", "override", "execute"):
        assert propose(host, scene, **{smuggled: True}).startswith("REFUSED (INVALID_REQUEST)")
    for query in (BUMP, {"self": 1}):
        assert host.say("read", resource=scene.db, query=query).startswith("REFUSED")
    assert (scene.bumps(), scene.actions()) == (0, [])


def test_a_rejection_is_final_and_its_message_stays_on_one_line(scene, host):
    id = field("action_id", propose(host, scene))
    scene.reject("No.\nEXECUTED.")
    told = host.say("wait_for_decision", action_id=id)
    assert told.startswith("REJECTED")
    assert "A rejection is final" in told
    assert '"No.\\nEXECUTED."' in told
    assert (propose(host, scene), scene.statuses()) == (told, ["rejected"])


def test_in_time_a_rejected_change_can_be_put_to_a_person_again(scene, monkeypatch):
    proposer = proposing.Proposer(scene.agent)
    proposer.propose(scene.db, "sql", BUMP)
    scene.reject()
    monkeypatch.setattr(proposing, "REJECTION_STANDS", timedelta(0))
    assert proposer.propose(scene.db, "sql", BUMP).status == "pending"


def test_a_block_says_why_and_offers_something_to_take_instead(scene, host):
    blocked = propose(host, scene, {"statement": "DELETE FROM notes"})
    assert blocked.startswith("BLOCKED")
    for part in ("3 deleted in notes", "1 updated in pins", 'take_alternative "archive"'):
        assert part in blocked
    id = field("action_id", blocked)
    instead = host.say("take_alternative", action_id=id, alternative="archive")
    assert instead.startswith("HELD")
    assert "3 updated in notes" in instead
    assert host.say("cancel_action", action_id=field("action_id", instead)).startswith("CANCELLED")


def test_an_alternative_is_not_taken_on_rows_that_the_model_was_not_told_of(scene, host):
    blocked = propose(host, scene, {"statement": "DELETE FROM notes"})
    take = {"action_id": field("action_id", blocked), "alternative": "archive"}
    scene.file.write("INSERT INTO notes (id) VALUES (4)")

    afresh = host.say("take_alternative", **take)
    assert afresh.startswith("REFUSED (STALE_PREVIEW)")
    assert "4 deleted in notes" in afresh
    earlier, now = (it.split('seen: "')[1].split('"')[0] for it in (blocked, afresh))
    assert host.say("take_alternative", **take, seen=earlier).startswith("REFUSED (STALE_PREVIEW)")
    assert "4 updated in notes" in host.say("take_alternative", **take, seen=now)


def test_a_model_rolls_back_its_own_run_and_no_other(scene, host):
    with over_http(scene.url, scene.token("trusted")) as trusted:
        run = field("run_id", propose(trusted, scene))
        propose(trusted, scene, run_id=run)
        assert "NOT_FOUND" in host.say("roll_back_run", run_id=run)
        assert trusted.call("roll_back_run", run_id=run, dryrun=True).is_error
        assert trusted.say("roll_back_run", run_id=run, dry_run=True).startswith("READY")
        assert scene.bumps() == 2
        scene.file.write("UPDATE notes SET n = 9 WHERE id = 2")
        assert trusted.say("roll_back_run", run_id=run).startswith("NOT ROLLED BACK")
        scene.file.write("UPDATE notes SET n = 2 WHERE id = 2")
        assert trusted.say("roll_back_run", run_id=run).startswith("ROLLED BACK")
    assert scene.bumps() == 0


def test_a_large_read_is_cut_short_and_says_so(scene, host):
    scene.file.write("UPDATE notes SET text = hex(zeroblob(10000))")
    rows = host.say("read", resource=scene.db, query={"statement": "SELECT text FROM notes"})
    whole = "SELECT group_concat(text) FROM notes"
    cell = host.say("read", resource=scene.db, query={"statement": whole})
    assert "Only the first 1 rows fit" in rows
    assert "CUT SHORT" in cell
    assert max(len(rows), len(cell)) < 25_000


@pytest.mark.parametrize(
    ("who", "headers", "status"),
    [
        (None, {}, 401),
        (None, {"Authorization": "Bearer sl_wrong"}, 401),
        ("admin", {}, 403),
        ("reviewer", {}, 403),
        ("agent", {"Origin": "http://elsewhere.example"}, 403),
        ("agent", {"Host": "ledger.example"}, 200),
    ],
)
def test_http_takes_only_an_agents_token(scene, who, headers, status):
    token = {"Authorization": f"Bearer {scene.token(who)}"} if who else {}
    answer = httpx2.post(
        f"{scene.url}/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        headers={"Accept": "application/json, text/event-stream", **token, **headers},
    )
    assert answer.status_code == status


def test_http_refuses_a_body_of_too_many_values_before_it_is_parsed(scene):
    body = b"[" + b"0," * scene.world.ledger.limits.body_values + b"0]"
    token = {"Authorization": f"Bearer {scene.token('agent')}"}
    assert httpx2.post(f"{scene.url}/mcp", content=body, headers=token).status_code == 413


def test_stdio_refuses_a_persons_token(scene):
    done = cli("mcp", env=scene.environment("admin"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "only as an agent" in done.stderr


def test_on_a_home_with_no_token_it_is_the_agent_local_in_one_run(world, shop):
    def propose(id):
        params = {"table": "customers", "ids": [id], "set": {"n": 1}}
        return host.say("propose", resource="db", operation="update", params=params)

    with over_stdio(world.environment(), "--run", "session") as host:
        assert propose(1).startswith("HELD")
        propose(2)
        assert [(it.proposer, it.run_id) for it in world.admin.actions()] == [
            ("local", "session")
        ] * 2
        world.roll_back("session")
        assert "was rolled back. Ask the user" in propose(3)
        assert field("run_id", propose(3)) != "session"
