import json
import re

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from safety_ledger.api.agent_tools.changes import list_changes
from safety_ledger.api.agent_tools.shapes import ListChanges
from safety_ledger.api.langgraph import ledger_tools
from safety_ledger.domain.errors import Forbidden, NotFound


def listed(client, action):
    """Every item and every page, by following the cursors."""
    pages, cursor = [], None
    while cursor or not pages:
        pages.append(list_changes(client, ListChanges(action_id=action.id, cursor=cursor)))
        assert len(pages[-1]) < 25_000
        cursor = (more := re.search(r'the cursor "(.*)"\.$', pages[-1])) and more[1]
    lines = (line for page in pages for line in page.split("\n"))
    return [json.loads(line) for line in lines if line.startswith("{")], pages


def test_every_item_is_listed_once_before_and_after_it_executes(world, guard):
    guard(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, text); "
        "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 230) "
        "INSERT INTO t SELECT i, printf('%.*c', i * 2, 'x') FROM n"
    )
    action = world.propose("DELETE FROM t WHERE id > 0")
    items, pages = listed(world.agent, action)
    assert [item["key"] for item in items] == [str(n) for n in range(1, 231)]
    assert items[0] == {
        "collection": "t", "key": "1", "kind": "deleted", "before": {"id": 1, "text": "xx"}
    }  # fmt: skip
    assert pages[0].startswith("What it would change")
    again, pages = listed(world.agent, world.approve(action))
    assert (again, pages[0].startswith("What it changed")) == (items, True)


def test_an_update_shows_where_it_differs(world, guard):
    guard(f"CREATE TABLE t (same, n, text); INSERT INTO t VALUES (1, 1, '{'x' * 50_000} old')")
    change = "UPDATE t SET n = 9007199254740993, text = replace(text, 'old', 'new')"
    [item], _ = listed(world.agent, world.propose(change))
    assert set(item["before"]) == set(item["after"]) == {"n", "text"}
    assert item["after"]["n"] == "9007199254740993"
    assert [item[side]["text"]["part"][-5:] for side in ("before", "after")] == ["x old", "x new"]


def test_it_keeps_to_the_agents_grants_and_own_actions(world, shop):
    reads = {"resource": "db", "permissions": ["read"], "scope": ["customers"]}
    writes = {"resource": "db", "permissions": ["write", "delete"]}
    scoped = world.principal("scoped", grants=[reads, writes])
    action = scoped.propose("db", "delete", {"table": "customers", "ids": [1]})
    items, [page] = listed(scoped, action)
    assert [(item["collection"], item["key"]) for item in items] == [("customers", "1")]
    assert "Items in all: 3" in page
    with pytest.raises(NotFound):
        listed(world.agent, action)


def test_a_blocked_copy_shows_nothing_from_outside_the_scope(world, shop):
    grant = {"resource": "db", "permissions": ["read", "write"], "scope": ["other"]}
    scoped = world.principal("scoped", grants=[grant])
    copy = {"statement": "INSERT INTO other (note) SELECT email FROM customers"}
    action = scoped.propose("db", "sql", copy)
    with pytest.raises(Forbidden, match="customers"):
        listed(scoped, action)
    with pytest.raises(Forbidden, match="customers"):
        next(scoped.changes(action.id))


def test_a_graph_has_the_tool(world, shop):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(ledger_tools(world.agent)))
    action = world.propose("DROP TABLE other")
    call = {"name": "list_changes", "args": {"action_id": action.id}, "id": "1"}
    state = (
        graph.add_edge(START, "tools")
        .compile()
        .invoke({"messages": [AIMessage("", tool_calls=[call])]})
    )
    assert "has no changes to list" in state["messages"][-1].content
