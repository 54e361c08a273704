"""A coding agent's session, as the events that its hooks are sent."""

import itertools
import subprocess

from safety_ledger.api.hooks.agents import AGENTS
from safety_ledger.api.hooks.events import answer_to

_NUMBERS = itertools.count()


class Session:
    """SAFETY_LEDGER_HOME must name the ledger."""

    def __init__(self, folder, id="session", agent="claude-code"):
        self.root, self.id, self.agent = folder.root, id, AGENTS[agent]
        self._names = {moment: name for name, moment in reversed(self.agent.events.items())}

    def send(self, moment, **fields):
        name = self._names.get(moment, moment)
        event = {"session_id": self.id, "cwd": str(self.root), "hook_event_name": name}
        return answer_to(self.agent, event | fields)

    def call(self, command=None, tool="Bash", **given):
        given |= {"command": command} if command else {}
        return {"tool_name": tool, "tool_input": given, "tool_use_id": f"call-{next(_NUMBERS)}"}

    def begin(self, *arguments, **more):
        call = self.call(*arguments, **more)
        assert "permissionDecision" not in str(answer := self.send("before", **call)), answer
        return call

    def shell(self, command):
        subprocess.run(["bash", "-c", command], cwd=self.root, check=False)

    def end(self, call):
        """What the model is told."""
        answer = self.send("after", **call)
        assert "NOT yet recorded" not in str(answer), answer
        return answer["hookSpecificOutput"]["additionalContext"] if answer else ""

    def run(self, command):
        call = self.begin(command)
        self.shell(command)
        return self.end(call)

    def refusal(self):
        answer = self.send("before", **self.call("true"))["hookSpecificOutput"]
        assert answer["permissionDecision"] == "deny"
        return answer["permissionDecisionReason"]
