"""Tells a replayed tool call from one that the model means to make again.

Tool call IDs are no help: a replayed model makes up new ones, and some models reuse them.
"""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.prebuilt import ToolRuntime

from ...domain.errors import InvalidSettings

Same = Callable[[Mapping[str, Any]], bool]


def replay_key(
    runtime: ToolRuntime[Any, Any], tool: str, same: Same, messages_key: str
) -> list[Any]:
    """The ID of the last human message before the call, and the count of equal calls since."""
    request, earlier = None, 0
    found: list[Any] = [runtime.tool_call_id]  # For a call that is in none of the messages.
    for message in _messages(runtime.state, messages_key):
        if isinstance(message, HumanMessage) and message.id:
            request, earlier = message.id, 0
        for call in message.tool_calls if isinstance(message, AIMessage) else ():
            if call["name"] == tool and same(call["args"]):
                if call["id"] == runtime.tool_call_id:
                    found = [request, earlier]
                earlier += 1
    return found


def _messages(state: Any, key: str) -> Any:
    if isinstance(state, list):
        return state
    messages = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
    if messages is None:
        raise InvalidSettings(
            f"The graph's state has no '{key}', so a replay cannot be told from a new call. "
            "Pass the name of its messages as `messages_key`."
        )
    return messages
