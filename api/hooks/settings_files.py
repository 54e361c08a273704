"""Puts our hooks in an agent's settings, and takes them out. The rest stays as it was typed."""

import json
import os
import re
import shlex
import shutil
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
            data = self.path.read_bytes() if self.path.exists() else b""
            self._text = decode(data).strip() or "{}"
            self._line_end = "\r\n" if b"\r\n" in data else "\n"
            # Gemini CLI allows comments. Blanking them keeps every position.
            self._plain = _TOKEN.sub(
                lambda it: it["string"] or re.sub(r".", " ", it[0]), self._text
            )
            self._settings = json.loads(self._plain)
            self._hooks = _hooks_in(self._settings, self._agent.events)
        except (OSError, ValueError) as error:
            raise InvalidSettings(f"{self.path} cannot be used: {cause_of(error)}.") from None

    @property
    def turns_hooks_off(self) -> bool:
        """By Claude Code's switch, or by Gemini CLI's."""
        config = self._settings.get("hooksConfig")
        is_off = isinstance(config, dict) and config.get("enabled") is False
        return is_off or self._settings.get("disableAllHooks") is True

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
            # The value is written anew, so its comments go at its top.
            found = (it[0] for it in _TOKEN.finditer(self._text[start:end]) if not it["string"])
            value = "{" + "".join(f"\n    {it}" for it in found) + (value[1:] if hooks else "\n  }")
            text = self._text[:start] + value + self._text[end:]
        else:
            close = self._plain.rindex("}")
            comma, comments = "," * (self._plain[last - 1] != "{"), self._text[last:close].rstrip()
            text = f'{self._text[:last]}{comma}{comments}\n  "hooks": {value}\n{self._text[close:]}'
        try:
            self._replace(f"{text}\n".replace("\n", self._line_end))
        except OSError as error:
            raise InvalidSettings(f"{self.path} cannot be written: {error.strerror}.") from None

    def _replace(self, text: str) -> None:
        """In one step, so that a full disk or a kill leaves the settings as they were."""
        path = self.path.resolve()
        draft = path.with_name(f"{path.name}.{os.getpid()}.new")
        path.parent.mkdir(exist_ok=True)
        try:
            draft.touch()
            if path.exists():
                shutil.copymode(path, draft)
            draft.write_bytes(text.encode(errors="backslashreplace"))  # Which JSON reads back.
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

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
