"""Puts our hooks in an agent's settings, and takes them out. The rest stays as it was typed."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ...domain.errors import InvalidSettings
from ...infrastructure.settings.table import cause_of
from ...infrastructure.settings.text_files import decode
from .agents import AGENTS

_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_MEMBER = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')


class SettingsFile:
    """Reading it checks it, so that a bad one stops an installation before anything is done."""

    def __init__(self, folder: Path, name: str) -> None:
        self._name, self._agent = name, AGENTS[name]
        self.path = folder / self._agent.settings_file
        self._is_ours = re.compile(rf"safety.ledger\S* hook {name}$").search
        try:
            self._text = (
                decode(self.path.read_bytes()) if self.path.exists() else ""
            ).strip() or "{}"
            # Gemini CLI allows comments. Blanking them keeps every position.
            self._plain = _TOKEN.sub(
                lambda it: it["string"] or re.sub(r".", " ", it[0]), self._text
            )
            self._hooks = _hooks_in(json.loads(self._plain), self._agent.events)
        except (OSError, ValueError) as error:
            raise InvalidSettings(f"{self.path} cannot be used: {cause_of(error)}.") from None

    def install(self, program: Path, home: Path) -> None:
        words = shlex.join([str(program), "hook", self._name])
        command = f"SAFETY_LEDGER_HOME={shlex.quote(str(home))} {words}"
        hooks = self._without_ours()
        for event, moment in self._agent.events.items():
            hook = {"type": "command", "command": command, **self._agent.options}
            if moment == "before" and self._agent.can_fail_closed:
                hook["onFailure"] = "block"
            hooks.setdefault(event, []).append({"hooks": [hook]})
        self._write(hooks)

    def uninstall(self) -> bool:
        """Returns whether they were there."""
        if (hooks := self._without_ours()) == self._hooks:
            return False
        self._write(hooks)
        return True

    def _without_ours(self) -> dict[str, Any]:
        kept = dict(self._hooks)
        for event in self._agent.events.keys() & kept.keys():
            groups = []
            for group in kept[event]:
                others = [it for it in group["hooks"] if not self._is_ours(str(it.get("command")))]
                groups += [{**group, "hooks": others}] if others or not group["hooks"] else []
            if groups or not kept[event]:
                kept[event] = groups
            else:
                del kept[event]
        return kept

    def _write(self, hooks: dict[str, Any]) -> None:
        value = json.dumps(hooks, indent=2, ensure_ascii=False).replace("\n", "\n  ")
        start, end, last = self._place_of_hooks()
        if start < end:
            text = self._text[:start] + value + self._text[end:]
        else:
            text = f'{self._text[:last]}{"," * (self._plain[last - 1] != "{")}\n  "hooks": {value}'
            text += self._text[last:] if "\n" in self._text[last:] else "\n}"
        try:
            self.path.parent.mkdir(exist_ok=True)
            self.path.write_text(f"{text}\n", encoding="utf-8")
        except OSError as error:
            raise InvalidSettings(f"{self.path} cannot be written: {error.strerror}.") from None

    def _place_of_hooks(self) -> tuple[int, int, int]:
        """Where its value starts and ends, and where the last member ends."""
        at, place = self._plain.index("{") + 1, (0, 0)
        while member := _MEMBER.match(self._plain, at):
            at = json.JSONDecoder().raw_decode(self._plain, member.end())[1]
            place = (member.end(), at) if json.loads(member[1]) == "hooks" else place
        return *place, at


class _Group(BaseModel):
    hooks: list[dict[str, Any]]


class _Settings(BaseModel):
    hooks: dict[str, Any] | None = None


def _hooks_in(settings: Any, events: Iterable[str]) -> dict[str, Any]:
    hooks = _Settings.model_validate(settings).hooks or {}
    TypeAdapter(dict[str, list[_Group]]).validate_python({it: hooks.get(it, []) for it in events})
    return hooks
