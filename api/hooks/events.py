"""Answers one hook event.

It opens the ledger only to ask about a run for the first time, or to record a change.
"""

import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...domain.errors import (
    Forbidden,
    Frozen,
    LedgerError,
    NotFound,
    ResourceUnavailable,
    TooLarge,
    Unauthenticated,
)
from ...domain.recording import Call
from ...infrastructure.resources.folder.recording.clearance import Clearance
from ...infrastructure.resources.folder.recording.scan import Scope
from ...infrastructure.resources.folder.recording.snapshot import Snapshot
from ...infrastructure.settings.home import home_from_environment
from .agents import AGENTS, Agent

if TYPE_CHECKING:
    from ...application.ledger import Ledger
    from ...domain.principal import Caller

_NEEDED = ("hook_event_name", "session_id", "cwd")
_REFUSALS = (Frozen, Forbidden, Unauthenticated)
_PROJECT_VARIABLES = ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR")


def answer_standard_input(name: str) -> int:
    """Returns the exit status. 2 makes every one of the agents refuse the call."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        if not (isinstance(event, dict) and all(isinstance(event.get(it), str) for it in _NEEDED)):
            raise ValueError(f"it must be an object with {', '.join(_NEEDED)}")
    except (ValueError, RecursionError) as error:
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
    except _REFUSALS as error:
        words = f"Safety Ledger refuses this call. {error.detail}"
        return agent.refusal(name, words) if moment == "before" else agent.message(name, words)
    except Exception as error:  # Gemini CLI runs the call if its hook crashes.
        if moment != "before":
            words = f"Safety Ledger has NOT yet recorded this call. {_cause(error)}"
        elif _only_warns():
            words = (
                f"Safety Ledger has NO snapshot, so this call may not be undoable. {_cause(error)}"
            )
        else:
            words = f"Safety Ledger has no snapshot, so it refuses this call. {_cause(error)}"
            return agent.refusal(name, words)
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
                return self._record_earlier(snapshot)
        position = self._clearance.log_size()
        with self._ledger() as ledger:
            caller = self._caller(ledger)
            name = self._folder(ledger, caller)
            next_freeze = ledger.recordings.admit(caller, name, self._run_id)
            ledger.retention.expire()
            ledger.recorded_runs.begin(name, call._replace(principal=caller.name))
            ledger.recorded_runs.expire()
        if (snapshot := self._snapshot()) is None:
            return ""
        if position is not None:
            until = next_freeze.timestamp() if next_freeze else math.inf
            self._clearance.give(snapshot, caller.name, position, until)
        return self._record_earlier(snapshot)

    def after(self, call: Call) -> str:
        """The call may have taken the shell to another folder."""
        began_in = (it for it, _ in self._snapshots() if it.is_running(call))
        if (snapshot := next(began_in, None) or self._snapshot()) is None:
            raise NotFound("No snapshot was taken before it.")
        return self._record(snapshot, snapshot.end(call, self._principal))

    def between_turns(self) -> str:
        unsettled = [it for it, _ in self._snapshots() if self._run_id in it.unsettled_runs()]
        told = (self._record(it, it.abandon(self._run_id)) for it in unsettled)
        return "\n".join(filter(None, told))

    def _record_earlier(self, snapshot: Snapshot) -> str:
        """A failure need not stop this call, since the snapshot keeps what is not yet recorded."""
        try:
            return self._record(snapshot, [])
        except LedgerError as error:
            return f"Safety Ledger has NOT yet recorded an earlier call. {error.detail}"

    def _record(self, snapshot: Snapshot, action_ids: list[str]) -> str:
        if not (action_ids or snapshot.has_news()):
            return ""
        from .warnings import warning_about

        with self._ledger() as ledger:
            ledger.recordings.record_observed(snapshot.resource(), {self._run_id})
            return "\n".join(filter(None, (warning_about(ledger, it) for it in action_ids)))

    def _snapshots(self) -> Iterator[tuple[Snapshot, Scope]]:
        """Skips a damaged snapshot, which must stop only the calls in its own folder."""
        for snapshot in Snapshot.all_in(self._home):
            with suppress(ResourceUnavailable):
                if scope := snapshot.scope():
                    yield snapshot, scope

    def _snapshot(self, *, must_be_intact: bool = False) -> Snapshot | None:
        scopes = list(self._snapshots())
        for place in self._places:
            for snapshot, scope in scopes:
                if place.is_relative_to(scope.root):
                    return None if must_be_intact and not scope.is_intact else snapshot
        return None

    def _folder(self, ledger: "Ledger", caller: "Caller") -> str:
        for place in self._places:
            if name := ledger.recordings.folder_holding(place):
                return name
        # A freeze refuses the call even where `on_failure = "warn"` would let `NotFound` pass.
        ledger.recordings.freeze_check.require_none("", caller.name)
        raise NotFound(
            f"No guarded folder holds {self._places[0]}, in the ledger at {self._home}. Run "
            "`safety-ledger hook install` there, or `safety-ledger hook uninstall`."
        )

    def _principal(self) -> str:
        """Of a call that the ledger did not admit."""
        from ...application.actions.record import require_usable_run_id

        require_usable_run_id(self._run_id)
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


def _cause(error: Exception) -> str:
    return error.detail if isinstance(error, LedgerError) else f"It failed with {error!r}."


def _only_warns() -> bool:
    from ...infrastructure.settings.file import read_settings

    with suppress(LedgerError):
        return read_settings(home_from_environment()).recording.on_failure == "warn"
    return False
