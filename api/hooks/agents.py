"""What each coding agent sends to a hook, what it takes back, and where its hooks are set."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ...domain.recording import Call

Moment = Literal["before", "after", "between turns"]

_LONGEST_REASON = 20_000
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_LEDGERS_OWN_TOOL = re.compile(
    r"mcp_+(safety[-_])?ledger_+(list_resources|describe_resource|read|propose|wait_for_decision"
    r"|list_changes|take_alternative|cancel_action|roll_back_run)"
)


class Agent(NamedTuple):
    title: str
    settings_file: str
    events: Mapping[str, Moment]
    file_tools: tuple[str, ...]
    """Each changes only the files that it names."""
    idle_tools: tuple[str, ...]
    """They only read or wait. A subagent's own calls have their own hooks."""
    options: Mapping[str, Any]
    """For each of its hooks in the settings."""
    can_fail_closed: bool
    next_step: str

    def refusal(self, event: str, reason: str) -> dict[str, Any]:
        if event == "BeforeTool":
            return {"decision": "deny", "reason": reason, "systemMessage": reason}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event, **decision}, "systemMessage": reason}

    def message(self, event: str, words: str) -> dict[str, Any]:
        """For the user and, after a call, for the model too."""
        context = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": words}}
        return {"systemMessage": words, **(context if self.events.get(event) == "after" else {})}

    def call_in(self, event: Mapping[str, Any]) -> Call | None:
        """None for a tool that changes nothing."""
        tool, given = str(event["tool_name"]), event.get("tool_input")
        if tool in self.idle_tools or _LEDGERS_OWN_TOOL.fullmatch(tool):
            return None
        whole, fields = json.dumps(given, sort_keys=True), given if isinstance(given, dict) else {}
        command, files = fields.get("command"), list[str]()
        if tool in self.file_tools:
            named = fields.get("file_path") or fields.get("notebook_path")
            files = [str(named)] if named else _PATCHED_FILE.findall(str(command))
        reason = command if isinstance(command, str) else f"{tool} {whole}"
        return Call(
            # Gemini CLI gives a call no ID.
            str(event.get("tool_use_id") or hashlib.sha256(f"{tool} {whole}".encode()).hexdigest()),
            str(event["session_id"]),
            tool,
            (f"{tool} {', '.join(files)}" if files else reason)[:_LONGEST_REASON],
            tuple(os.path.realpath(os.path.join(event["cwd"], it.strip())) for it in files),
        )


_SECONDS = 600
AGENTS = {
    "claude-code": Agent(
        "Claude Code",
        ".claude/settings.local.json",
        {
            "PreToolUse": "before",
            "PostToolUse": "after",
            "PostToolUseFailure": "after",
            **dict.fromkeys(("UserPromptSubmit", "Stop", "SessionEnd"), "between turns"),
        },
        ("Edit", "MultiEdit", "Write", "NotebookEdit"),
        (
            *("Read", "Glob", "Grep", "LS", "WebFetch", "WebSearch", "ToolSearch", "TodoWrite"),
            *("Agent", "Task", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
        ),
        {"timeout": _SECONDS},
        True,
        "It takes effect in the next session.",
    ),
    "codex": Agent(
        "Codex",
        ".codex/hooks.json",
        {
            "PreToolUse": "before",
            "PostToolUse": "after",
            **dict.fromkeys(("UserPromptSubmit", "Stop"), "between turns"),
        },
        ("apply_patch",),
        (
            *("view_image", "update_plan", "request_user_input", "spawn_agent", "wait_agent"),
            *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
        ),
        {"timeout": _SECONDS},
        True,
        "Codex silently skips hooks until you trust them: start it here, and run /hooks.",
    ),
    "gemini": Agent(
        "Gemini CLI",
        ".gemini/settings.json",
        {
            "BeforeTool": "before",
            "AfterTool": "after",
            **dict.fromkeys(("BeforeAgent", "AfterAgent", "SessionEnd"), "between turns"),
        },
        ("write_file", "replace"),
        (
            *("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
            *("google_web_search", "web_fetch", "write_todos", "ask_user", "invoke_agent"),
        ),
        {"timeout": _SECONDS * 1000},
        False,
        "It takes effect in the next session, if you trust this folder.",
    ),
}
