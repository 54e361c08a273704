import asyncio
import re
from pathlib import Path
from uuid import uuid4

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command

from safety_ledger import IdempotencyMismatch, InvalidSettings, Toolbox
from safety_ledger.api.langgraph import guarded_tool, ledger_tools, propose
from support.served import BUMP

ASK = {"messages": [("user", "Go on")]}


class Scripted(BaseChatModel):
    """Makes each turn's calls, with new IDs every time unless it is given one, and then stops."""

    turns: list
    call_id: str | None = None
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        asked = max(n for n, it in enumerate(messages) if isinstance(it, HumanMessage))
        turn = sum(isinstance(it, AIMessage) for it in messages[asked:])
        calls = [
            {
                "name": name,
                "args": args() if callable(args) else args,
                "id": self.call_id or uuid4().hex,
            }
            for name, args in (self.turns[turn] if turn < len(self.turns) else ())
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def agent(tools, *turns, saver=None, **more):
    model, graph = Scripted(turns=list(turns), **more), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return graph.compile(InMemorySaver() if saver is None else saver)


def told(state):
    return [it.content for it in state["messages"] if isinstance(it, ToolMessage)]


def change(scene, params=BUMP, **more):
    return "propose", {"resource": scene.db, "operation": "sql", "params": params, **more}


@pytest.fixture
def thread(scene):
    return {"configurable": {"thread_id": f"thread-{scene.db}"}}


def replay_from_every_checkpoint(graph, thread):
    for checkpoint in list(graph.get_state_history(thread)):
        assert "__interrupt__" not in graph.invoke(None, checkpoint.config)


def test_a_held_action_interrupts_and_only_the_ledger_can_let_it_go_on(scene, thread):
    read = (
        "read",
        {"resource": scene.db, "query": {"statement": "SELECT n FROM notes WHERE id = 2"}},
    )
    saver, script = InMemorySaver(), ([change(scene)], [read])
    graph = agent(ledger_tools(scene.agent), *script, saver=saver)
    [pause] = graph.invoke(ASK, thread)["__interrupt__"]
    action = scene.held()
    assert pause.value["link"] == f"{scene.url}/actions/{action.id}"
    assert action.run_id == thread["configurable"]["thread_id"]
    for _ in range(2):
        [pause] = graph.invoke(Command(resume={"approved": True}), thread)["__interrupt__"]
        assert (pause.value["action_id"], scene.bumps()) == (action.id, 0)

    scene.approve()
    rebuilt = agent(ledger_tools(scene.agent), *script, saver=saver)
    executed, rows = told(rebuilt.invoke(Command(resume=True), thread))
    assert executed.startswith("EXECUTED")
    assert "[1]" in rows
    replay_from_every_checkpoint(rebuilt, thread)
    assert (scene.bumps(), scene.statuses()) == (1, ["executed"])

    assert scene.world.roll_back(action.run_id).status == "rolled_back"
    replay_from_every_checkpoint(rebuilt, thread)
    assert scene.bumps() == 0


def test_a_replayed_model_that_words_its_reason_anew_gets_the_first_action(scene, thread):
    call = "propose", lambda: change(scene, reason=uuid4().hex)[1]
    graph = agent(ledger_tools(scene.trusted), [call])
    graph.invoke(ASK, thread)
    replay_from_every_checkpoint(graph, thread)
    assert scene.bumps() == 1
    assert told(graph.get_state(thread).values)[0].startswith("EXECUTED")


@pytest.mark.parametrize("call_id", [None, "call_0"])
def test_a_call_that_is_meant_again_runs_again(scene, thread, call_id):
    graph = agent(ledger_tools(scene.trusted), [change(scene)], [change(scene)], call_id=call_id)
    graph.invoke(ASK, thread)
    graph.invoke(ASK, thread)
    assert scene.bumps() == 4
    replay_from_every_checkpoint(graph, thread)
    assert scene.bumps() == 4


def test_calls_in_one_message_are_decided_one_by_one(scene, thread):
    other = change(scene, {"statement": "UPDATE notes SET n = 7 WHERE id = 3"})
    graph = agent(ledger_tools(scene.agent), [change(scene), other])
    graph.invoke(ASK, thread)
    first, second = sorted(scene.actions(), key=lambda it: it.params != BUMP)
    assert "__interrupt__" in graph.invoke(Command(resume=True), thread)
    scene.approve(first)
    [pause] = graph.invoke(Command(resume=True), thread)["__interrupt__"]
    assert pause.value["action_id"] == second.id
    scene.world.reviewer.reject(second.id, "Not that one")
    executed, rejected = told(graph.invoke(Command(resume=True), thread))
    assert (executed[:8], rejected[:8]) == ("EXECUTED", "REJECTED")
    assert scene.file.rows("SELECT n FROM notes ORDER BY id") == [(0,), (1,), (0,)]


def _parallel_nodes(scene, changes):
    graph = StateGraph(MessagesState)
    for key, params in zip("abc", changes, strict=True):

        def node(_, key=key, params=params):
            propose(scene.agent, scene.db, "sql", params, key=key)

        graph.add_node(key, node).add_edge(START, key)
    return graph.compile(InMemorySaver())


def _one_tool_node(scene, changes):
    return agent(ledger_tools(scene.agent), [change(scene, it) for it in changes])


def _a_task_for_each_call(scene, changes):
    model = Scripted(turns=[[change(scene, it) for it in changes]])
    return create_react_agent(model, ledger_tools(scene.agent), checkpointer=InMemorySaver())


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("build", [_parallel_nodes, _one_tool_node, _a_task_for_each_call])
def test_the_loop_in_the_docs_resumes_several_held_calls(scene, thread, build):
    page = (Path(__file__).parents[3] / "docs/how-to/langgraph.md").read_text()
    [loop] = re.findall(r"(?ms)^state = graph\.invoke.*?(?=^```)", page)
    graph = build(
        scene, [{"statement": f"UPDATE notes SET n = n + 1 WHERE id = {n}"} for n in "123"]
    )

    def decide(_, link, *__):
        scene.approve(scene.agent.action(link.rpartition("/")[2]))

    exec(
        loop,
        {
            "graph": graph,
            "thread": thread,
            "client": scene.agent,
            "Command": Command,
            "print": decide,
        },
    )
    replay_from_every_checkpoint(graph, thread)
    assert scene.statuses() == ["executed"] * 3
    assert scene.file.rows("SELECT n FROM notes ORDER BY id") == [(1,)] * 3


def test_blocks_and_refusals_go_to_the_model_which_can_take_an_alternative(scene, thread):
    wrong = [change(scene, {"statement": it}) for it in ("DELETE FROM notes", "DELETE FROM nil")]
    take = (
        "take_alternative",
        lambda: {"action_id": scene.actions()[0].id, "alternative": "archive"},
    )
    graph = agent(ledger_tools(scene.agent), [*wrong, ("propose", {})], [take])
    graph.invoke(ASK, thread)
    scene.approve()
    words = [it.split()[0] for it in told(graph.invoke(Command(resume=True), thread))]
    assert words == ["BLOCKED.", "REFUSED", "REFUSED", "EXECUTED."]
    assert scene.file.one("SELECT count(archived_at) FROM notes") == 3


def test_an_alternative_is_refused_if_more_rows_have_come_to_match(scene, thread):
    def after_a_new_row():
        scene.file.write("INSERT OR IGNORE INTO notes (id) VALUES (4)")
        return {"action_id": scene.actions()[0].id, "alternative": "archive"}

    delete = change(scene, {"statement": "DELETE FROM notes"})
    graph = agent(ledger_tools(scene.agent), [delete], [("take_alternative", after_a_new_row)])
    assert told(graph.invoke(ASK, thread))[-1].startswith("REFUSED (STALE_PREVIEW)")
    assert scene.statuses() == ["blocked"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_guarded_function_is_called_once_through_resumes_and_replays(scene, thread, is_async):
    sent, guard = [], Toolbox(scene.agent, scene.tools).guard(name="send", unrecorded=["outbox"])

    def send(outbox, to: str, copies: int = 1):
        """Send the report."""
        outbox.append((to, copies))
        return {"sent": len(outbox)}

    async def send_async(outbox, to: str, copies: int = 1):
        return send(outbox, to, copies)

    tool = guarded_tool(guard(send_async if is_async else send), unrecorded={"outbox": sent})
    offered = convert_to_openai_tool(tool)["function"]["parameters"]
    assert (list(offered["properties"]), offered["required"]) == (["to", "copies"], ["to"])
    graph = agent([tool], [("send", {"to": "team"})])

    def invoke(given):
        return (
            asyncio.run(graph.ainvoke(given, thread)) if is_async else graph.invoke(given, thread)
        )

    assert "__interrupt__" in invoke(ASK)
    assert sent == []
    scene.approve()
    assert told(invoke(Command(resume=True))) == ['{"sent": 1}']
    replay_from_every_checkpoint(graph, thread)
    assert (sent, told(graph.get_state(thread).values)) == ([("team", 1)], ['{"sent": 1}'])


def test_a_function_that_raised_is_not_called_again_when_the_graph_is_retried(scene, thread):
    tries = []

    @Toolbox(scene.trusted, scene.tools).guard(compensate=print)
    def send():
        tries.append(1)
        raise TimeoutError

    graph = agent([guarded_tool(send)], [("send", {})])
    with pytest.raises(TimeoutError):
        graph.invoke(ASK, thread)
    assert told(graph.invoke(None, thread))[0].startswith("UNKNOWN")
    assert tries == [1]


def test_a_node_of_ones_own_proposes_once_for_each_key(scene, thread):
    def node(_):
        actions = [propose(scene.agent, scene.db, "sql", BUMP, key=key) for key in "ab"]
        return {"messages": [AIMessage(" ".join(it.status for it in actions))]}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    with pytest.raises(InvalidSettings, match="thread_id"):
        graph.compile().invoke(ASK)
    compiled = graph.compile(InMemorySaver())
    state = compiled.invoke(ASK, thread)
    while "__interrupt__" in state:
        scene.approve()
        state = compiled.invoke(Command(resume=True), thread)
    replay_from_every_checkpoint(compiled, thread)
    assert (state["messages"][-1].content, scene.bumps()) == ("executed executed", 2)


def test_a_node_that_works_out_another_change_on_its_second_pass_makes_none(scene, thread):
    def node(_):
        statement = f"UPDATE notes SET n = {scene.bumps() + 1} WHERE id = 2"
        propose(scene.trusted, scene.db, "sql", {"statement": statement}, key="count")

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    compiled = graph.compile(InMemorySaver())
    compiled.invoke(ASK, thread)
    with pytest.raises(IdempotencyMismatch, match="'count'"):
        replay_from_every_checkpoint(compiled, thread)
    assert scene.bumps() == 1


def test_a_wrong_messages_key_stops_the_graph(scene, thread):
    graph = agent(ledger_tools(scene.trusted, messages_key="history"), [change(scene)])
    with pytest.raises(InvalidSettings, match="messages_key"):
        graph.invoke(ASK, thread)
    assert scene.actions() == []
