"""A program for release 0.1.0's client, which refuses any value that it does not know.

It is given a server's URL, an admin's token and a database. It prints the client's methods that
it did not call.
"""

import asyncio
import inspect
import sys
from datetime import UTC, datetime

import pytest

import safety_ledger
from safety_ledger import Client, Toolbox

assert not hasattr(Client, "redo"), "This is not the released client."
URL, TOKEN, DATABASE = sys.argv[1:]
UNCALLED = {name for name, _ in inspect.getmembers(Client, inspect.isfunction) if name[0] != "_"}
EVERYTHING = [{"resource": "*", "permissions": ["read", "write", "delete"]}]


class Counting(Client):
    def __getattribute__(self, name):
        UNCALLED.discard(name)
        return super().__getattribute__(name)


admin = Counting(URL, TOKEN)


def set_up():
    assert admin.add_resource("db", DATABASE).kind == "sqlite"
    admin.add_resource("app", "caller://")
    assert [it.name for it in admin.resources()] == ["app", "db"]
    assert "sql" in admin.describe("db")["operations"]
    admin.create_principal("old", "agent")
    admin.revoke_tokens("old")
    admin.set_grants("old", EVERYTHING)
    assert "old" in [it.name for it in admin.principals()]
    return Counting(URL, admin.issue_token("old").token)


agent = set_up()
assert agent.me().name == "old"


def propose(statement, run, **more):
    return agent.propose("db", "sql", {"statement": statement}, run_id=run, **more)


def approve(action):
    return admin.approve(action.id, action.preview.digest)


def texts():
    return [text for [text] in agent.query("db", "SELECT text FROM notes ORDER BY id")["rows"]]


def decide():
    assert propose("DROP TABLE notes", "decide").status == "blocked"
    assert admin.reject(propose("DELETE FROM pins", "decide").id).status == "rejected"
    assert agent.cancel(propose("DELETE FROM pins", "decide").id).status == "cancelled"

    wide = propose("DELETE FROM notes WHERE id > 1", "decide", execute="manual")
    assert [it.key for it in agent.changes(wide.id)] == ["2", "3"]
    assert wide.id in agent.link(wide)
    narrow = approve(admin.edit(wide.id, exclude=["2"]))
    assert agent.wait(narrow, 5).id == asyncio.run(agent.wait_async(narrow, 5)).id
    assert agent.execute(narrow.id).status == "executed"
    assert texts() == ["one", "two"]
    assert admin.rollback("decide", dry_run=True).status == "ready"
    assert admin.rollback("decide").status == agent.get_run("decide").status == "rolled_back"
    assert texts() == ["one", "two", "three"]
    return narrow


def conflict():
    stale = propose("UPDATE notes SET text = 'late' WHERE id = 1", "late")
    approve(propose("UPDATE notes SET text = 'first' WHERE id = 1", "first"))
    with pytest.raises(safety_ledger.StalePreview) as refusal:
        approve(stale)
    approve(refusal.value.action)
    assert admin.rollback("first").conflicts[0].now["text"] == "late"
    assert admin.rollback("first", on_conflict="skip").status in ("conflict", "partial")


def oversee():
    admin.freeze("A pause", resource="db")
    assert len(list(admin.freezes())) == 1
    with pytest.raises(safety_ledger.Frozen):
        propose("DELETE FROM pins", "frozen")
    admin.unfreeze("Over", resource="db")
    admin.allow("late", 5)
    assert admin.allowance("late").items == 5
    admin.withdraw_allowance("late")
    agent.declare_model("old", "a-model")
    admin.rate("old", 5)
    admin.complain("old", "Too eager")
    admin.review_agent("old")
    admin.pause_agent("old", "A look")
    admin.resume_agent("old", "Looked")
    with pytest.raises(safety_ledger.InvalidState):
        admin.promote("old")
    admin.set_stage("old", "autonomous", "Trusted")
    assert admin.report_card("old") in list(admin.report_cards())
    assert (list(admin.triggers()), len(list(admin.circuits()))) == ([], 2)
    assert admin.drill() in list(admin.drills())


def use_tools():
    tools, rooms = Toolbox(agent, "app"), []

    @tools.guard(compensate=lambda call: rooms.remove(call.arguments["room"]))
    def reserve(room: str) -> None:
        rooms.append(room)

    with agent.run("Book a room", run_id="tools"):
        reserve("north")
    with tools.worker():
        assert (admin.rollback("tools").status, rooms) == ("rolled_back", [])
    call = agent.claim(approve(agent.propose("app", "announce", {})).id)
    assert agent.report(call.id, "unknown").status == "unknown"
    assert admin.settle(call.id, took_effect=True, message="Seen").status == "executed"


def make():
    agent.sweep("db", run_id="sweep", dry_run=True)
    with pytest.raises(safety_ledger.NotFound):
        agent.get_sweep("sweep")
    step = {"id": "a", "operation": "delete", "params": {"table": "pins", "ids": [1]}}
    agent.plan("db", steps=[step], run_id="plan")
    assert agent.resume_run("plan").run_id == agent.progress("plan").run_id
    assert list(agent.overrides(next(agent.actions(run_id="plan")).id)) == []
    assert list(agent.teams())
    with pytest.raises(safety_ledger.LedgerError, match="GEMINI_API_KEY"):
        agent.coordinate("Tidy up")


def audit(action):
    now, events = datetime.now(UTC), list(admin.events())
    assert next(admin.follow_events(after=0)) == events[0]
    assert {it.run_id for it in admin.actions()} == {it.run_id for it in admin.runs()}
    assert admin.action_at(action.id, now).status == admin.action(action.id).status
    assert admin.run_at("decide", now).status == "rolled_back"
    assert list(admin.timeline("decide"))
    assert [it.action_id for it in admin.blame("db", "notes", 3)] == [action.id]
    assert sum(it.proposed for it in admin.totals()) == len(list(admin.actions()))
    assert b"".join(admin.export()).count(b"\n") > len(events)
    admin.purge("first")
    admin.rebuild()
    assert admin.checkpoint() == admin.latest_checkpoint()
    assert admin.inclusion_proof(1).hashes
    assert admin.consistency_proof(1).hashes
    assert admin.public_key()
    assert admin.verify().ok
    admin.remove_resource("db")


undone = decide()
conflict()
oversee()
use_tools()
make()
audit(undone)
agent.close()
print(*sorted(UNCALLED))
