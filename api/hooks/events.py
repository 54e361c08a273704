"""Answers one hook event.

It opens the ledger only to ask about a run for the first time, or to record a change.
"""

import json
import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...domain.errors import Forbidden, Frozen, LedgerError, NotFound, TooLarge, Unauthenticated
from ...domain.recording import Call
from ...infrastructure.resources.folder.recording.clearance import Clearance
from ...infrastructure.resources.folder.recording.snapshot import Snapshot
from ...infrastructure.settings.home import home_from_environment
from .agents import AGENTS, Agent

if TYPE_CHECKING:
    from ...application.ledger import Ledger
    from ...domain.principal import Caller

_NEEDED = ("hook_event_name", "session_id", "cwd")
_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR")


def answer_standard_input(name: str) -> int:
    """Returns the exit status. 2 makes every one of the agents refuse the call."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        if not (isinstance(event, dict) and all(isinstance(event.get(it), str) for it in _NEEDED)):
            raise ValueError(f"it must be an object with {', '.join(_NEEDED)}")
    except ValueError as error:
        print(f"Safety Ledger cannot read the hook's event: {error}.", file=sys.stderr)
        return 2
    answer = answer_to(AGENTS[name], event)
    if answer:
        print(json.dumps(answer))
        print(answer["systemMessage"], file=sys.stderr)
    return 0


def answer_to(agent: Agent, event: Mapping[str, Any]) -> dict[str, Any] | None:
    name = event["hook_event_name"]
    moment = agent.events.get(name)
    try:
        hook = Hook(event["session_id"], event["cwd"])
        call = agent.call_in(event) if moment in ("before", "after") else None
        if call:
            words = hook.before(call) if moment == "before" else hook.after(call)
        else:
            words = hook.between_turns() if moment == "between turns" else ""
    except (Frozen, Forbidden, Unauthenticated) as error:
        words = f"Safety Ledger refuses this call. {error.detail}"
        return agent.refusal(name, words) if moment == "before" else agent.message(name, words)
    except Exception as error:  # Gemini CLI runs the call if its hook crashes.
        cause = error.detail if isinstance(error, LedgerError) else f"It failed with {error!r}."
        if moment != "before":
            return agent.message(name, f"Safety Ledger has NOT yet recorded this call. {cause}")
        if not _only_warns():
            return agent.refusal(
                name, f"Safety Ledger has no snapshot, so it refuses this call. {cause}"
            )
        words = f"Safety Ledger has NO snapshot, so this call may not be undoable. {cause}"
    return agent.message(name, words) if words else None


class Hook:
    """Each method returns what to tell the agent, if anything."""

    def __init__(self, run_id: str, cwd: str) -> None:
        self._run_id, self._home = run_id, home_from_environment()
        self._token = os.environ.get("SAFETY_LEDGER_TOKEN", "").strip()
        self._clearance = Clearance(self._home, self._token, run_id)
        places = (cwd, *map(os.environ.get, _PROJECT_VARIABLES))  # The shell may have left it.
        self._places = [Path(os.path.realpath(it)) for it in places if it]

    def before(self, call: Call) -> str:
        snapshot = self._snapshot(must_be_intact=True)
        if snapshot and (principal := self._clearance.principal(snapshot)):
            with suppress(TooLarge):  # The ledger can make room.
                snapshot.begin(call._replace(principal=principal))
                return self._record(snapshot, [])
        position = self._clearance.log_size()
        with self._ledger() as ledger:
            caller, name = self._caller(ledger), self._folder(ledger)
            ledger.retention.expire()
            ledger.recorded_runs.expire()
            next_freeze = ledger.recordings.admit(caller, name, self._run_id)
            ledger.recorded_runs.begin(name, call._replace(principal=caller.name))
        if position is not None and (snapshot := self._snapshot()):
            until = next_freeze.timestamp() if next_freeze else math.inf
            self._clearance.give(snapshot, caller.name, position, until)
        return self._record(snapshot, []) if snapshot else ""

    def after(self, call: Call) -> str:
        snapshot = self._snapshot()
        running = [] if snapshot else self._with_running_calls()
        if (snapshot := snapshot or next(iter(running), None)) is None:
            raise NotFound("No snapshot was taken before it.")
        made = snapshot.end(call, self._principal)
        return self._record(snapshot, made)

    def between_turns(self) -> str:
        told = (self._record(it, it.abandon(self._run_id)) for it in self._with_running_calls())
        return "\n".join(filter(None, told))

    def _record(self, snapshot: Snapshot, action_ids: list[str]) -> str:
        if not (action_ids or snapshot.has_news()):
            return ""
        from .warnings import warning_about

        with self._ledger() as ledger:
            ledger.recordings.record_observed(snapshot.resource())
            return "\n".join(filter(None, (warning_about(ledger, it) for it in action_ids)))

    def _snapshot(self, *, must_be_intact: bool = False) -> Snapshot | None:
        scopes = [(it, it.scope()) for it in Snapshot.all_in(self._home)]
        for place in self._places:
            for snapshot, scope in scopes:
                if scope and place.is_relative_to(scope.root):
                    return None if must_be_intact and not scope.is_intact else snapshot
        return None

    def _with_running_calls(self) -> list[Snapshot]:
        return [it for it in Snapshot.all_in(self._home) if self._run_id in it.unsettled_runs()]

    def _folder(self, ledger: "Ledger") -> str:
        for place in self._places:
            if name := ledger.recordings.folder_holding(place):
                return name
        raise NotFound(
            f"No guarded folder holds {self._places[0]}, in the ledger at {self._home}. Run "
            "`safety-ledger hook install` there, or `safety-ledger hook uninstall`."
        )

    def _principal(self) -> str:
        with self._ledger() as ledger:
            return self._caller(ledger).name

    def _caller(self, ledger: "Ledger") -> "Caller":
        from ...application.common.lookups import load_caller
        from ...domain.principal import LOCAL_AGENT

        if self._token:
            return ledger.principals.authenticate(self._token)
        return load_caller(ledger.store, LOCAL_AGENT)

    def _ledger(self) -> "Ledger":
        from ..root import open_ledger

        return open_ledger()


def _only_warns() -> bool:
    from ...infrastructure.settings.file import read_settings

    with suppress(LedgerError):
        return read_settings(home_from_environment()).recording.on_failure == "warn"
    return False
