"""The three-way merge on the state that a tool's `before` request reads, field by field."""

import json
from collections.abc import Collection
from typing import Any

from ....domain.merge import Conflict, State, edited_column, merge_update, same
from ....domain.tool_call import KEY, ToolCall


def without(state: Any, ignored: Collection[str]) -> Any:
    if isinstance(state, dict):
        return {name: value for name, value in state.items() if name not in ignored}
    return state


def later_work(call: ToolCall, now: Any, overwrites: set[str]) -> Conflict | None:
    """`overwrites` are the fields that the compensation sends back, changed by the call or not."""
    if (call.after is None) != (now is None):
        what = "exists again" if call.after is None else "is gone"
        return Conflict(call.tool, KEY, f"What '{call.tool}' changed {what}.")
    before, after, current = _fields(call.before, call.after, now)
    if call.before is None:
        field = edited_column(after, current)
    elif isinstance(merged := merge_update(before, after, current), str):
        field = merged
    else:
        field = edited_column({f: after[f] for f in after if {f, ""} & overwrites}, current)
    if field is None:
        return None
    return Conflict(
        call.tool, KEY, f"'{field}' was changed since '{call.tool}' ran.", field, current
    )


def undone(call: ToolCall, now: Any) -> Any:
    """The state that compensating should leave."""
    if not all(isinstance(state, dict) for state in (call.before, call.after, now)):
        return call.before
    changed = _changed(call)
    kept = {name: value for name, value in now.items() if name not in changed}
    return kept | {name: value for name, value in call.before.items() if name in changed}


def not_back(call: ToolCall, now: Any) -> str | None:
    """The end of a sentence that says how the state differs from the earlier one, if it does."""
    if (call.before is None) != (now is None):
        return f"the state is not back: it {'is gone' if now is None else 'still exists'}."
    before, current = _fields(call.before, now)
    fields = sorted(f[:80] for f in _changed(call) if not same(before.get(f), current.get(f)))[:10]
    if not fields:
        return None
    return (
        f"the state is not back in {', '.join(map(repr, fields))}. If the service changes that by "
        f"itself, declare the tool '{call.tool}' with ignore = {json.dumps(fields)}."
    )


def _changed(call: ToolCall) -> set[str]:
    before, after = _fields(call.before, call.after)
    return {name for name in before if not same(before[name], after[name])}


def _fields(*states: Any) -> list[State]:
    """Each state with the same fields, as JSON text. One that is not an object is one field."""
    objects = [s if isinstance(s, dict) else {} if s is None else {"value": s} for s in states]
    names = list(dict.fromkeys(name for it in objects for name in it))
    return [{name: json.dumps(it.get(name), sort_keys=True) for name in names} for it in objects]
