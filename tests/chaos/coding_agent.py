"""A coding agent's tool call: the hook before it, its change to the folder, and the hook after."""

from . import commands
from .caller import Unanswered
from .fleet import Killed

_FAILURES = ("refuses this call", "NOT yet recorded")


def call_a_tool(stage, session, chance):
    project = stage.resources["project"]
    task = project.new_task(chance)
    stage.witness.tasks[task.name] = task
    call = {"tool_name": "Bash", "tool_input": {"command": task.name}, "tool_use_id": task.name}
    if _hook(stage, session, "PreToolUse", **call):
        project.do(task)
        stage.witness.calls[task.name] = session, False
        if _hook(stage, session, "PostToolUse", **call):
            stage.witness.calls[task.name] = session, True
            return
    if not any(_hook(stage, session, "Stop") for _ in stage.patience.tries(0.1)):
        raise Unanswered(f"The hook at the end of {session}'s turn never went well.")


def _hook(stage, session, name, **fields):
    """Whether it went well."""
    event = {"session_id": session, "cwd": str(stage.folder / "project"), "hook_event_name": name}
    token = {"SAFETY_LEDGER_TOKEN": stage.tokens["alone-1"]}
    try:
        answer = stage.fleet.run(commands.answer_hook, event | fields, **token)
    except Killed:
        return False
    return not any(words in str(answer) for words in _FAILURES)
