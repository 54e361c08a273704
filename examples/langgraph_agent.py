"""A graph that pauses while a person decides. It needs `safety-ledger[langgraph]`."""

from typing import Any
from uuid import uuid4

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from safety_ledger import Client
from safety_ledger.api.langgraph import ledger_tools

client = Client()
tools = ledger_tools(client)

# A scripted model, so that this needs no key. Yours would be `model.bind_tools(tools)`.
delete = {"resource": "crm", "operation": "delete", "params": {"table": "contacts", "ids": [3]}}
script = [AIMessage("", tool_calls=[{"name": "propose", "args": delete, "id": "1"}]), "Done."]
model = GenericFakeChatModel(messages=iter(script))


def think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
builder.add_edge(START, "think").add_edge("tools", "think")
builder.add_conditional_edges("think", tools_condition)
graph = builder.compile(InMemorySaver())

thread = {"configurable": {"thread_id": f"tidy-{uuid4().hex[:8]}"}}
state = graph.invoke({"messages": [("user", "Remove contact 3.")]}, thread)
while pauses := state.get("__interrupt__"):
    for pause in pauses:
        print("Waiting for a decision at", pause.value["link"], flush=True)
    client.wait(pauses[0].value["action_id"])
    state = graph.invoke(Command(resume={pause.id: True for pause in pauses}), thread)
print(state["messages"][-2].content)
