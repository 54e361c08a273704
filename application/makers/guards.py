"""Makes what a model wrote fit what was asked for, where the resource lets code do that.

Elsewhere, as with SQL, the cap goes with the proposal, and `Assessor` blocks whatever exceeds it.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from ...domain.errors import InvalidOperation, TooLarge
from ...domain.makers.bounds import End
from ...domain.makers.steps import Step
from .agent_context import AgentContext


@dataclass
class Guarded:
    params: dict[str, Any]
    corrections: list[str] = field(default_factory=list)
    overreached: bool = False
    """The model asked for more than it may, so a person looks at the rest of its work too."""

    def correct(self, what: str) -> None:
        self.corrections.append(what)
        self.overreached = True


@dataclass(frozen=True)
class Cap:
    most: int | None
    end: End | None
    wording: str
    """What the user said."""
    has_seen_contents: bool
    """If not, any key that the model gives is invented."""


def guard(agent: AgentContext, step: Step, params: dict[str, Any], cap: Cap) -> Guarded:
    guarded, description = Guarded(dict(params)), agent.describe(step.resource or "")
    if description["kind"] in ("imap", "imaps"):
        fields = description["operations"][step.operation]["properties"]
        _guard_mail(guarded, cap, fields["max_results"]["default"])
    elif description["kind"] == "file" and params.get("glob") and cap.end and cap.most:
        _pick_files(agent, step.resource or "", guarded, cap.most, cap.end)
    elif "dialect" in description and cap.most and _writes_twice(params.get("statement", "")):
        raise InvalidOperation(
            "The statement changes rows inside WITH too, where the stated number cannot be held."
        )
    return guarded


def _writes_twice(statement: str) -> bool:
    """Also matches inside quotes and comments, so it may refuse too much but never too little."""
    words = re.findall(r"\b(?:with|insert|update|delete|merge)\b", statement.lower())
    return "with" in words and len(words) - words.count("with") > 1


def _guard_mail(guarded: Guarded, cap: Cap, mail_cap: int) -> None:
    params, most = guarded.params, min(mail_cap, cap.most or mail_cap)
    asked = params.get("max_results")
    if asked is not None and asked > most:
        guarded.correct(f"The model asked for {asked:,} messages, and at most {most:,} may go.")
    if cap.most is not None or guarded.overreached:
        params["max_results"] = min(asked or most, most)
    named = params.get("uids") or params.get("keys")
    if cap.end == "oldest" and not (named and cap.has_seen_contents):
        raise InvalidOperation(
            "A mailbox takes the newest messages first. Name the oldest by a date instead."
        )
    if cap.end != "newest":
        return
    if named and not cap.has_seen_contents:
        guarded.correct("The model named messages that it has not seen, so the newest is taken.")
        for name in ("uids", "uidvalidity", "keys"):
            params.pop(name, None)
        named = None
    if not named and not (params.get("query") or "").strip():
        folder = params.get("folder")
        if folder and folder.upper() != "INBOX" and not _names_folder(cap.wording, folder):
            guarded.correct("The model chose a folder that was not asked for, so it is the inbox.")
            del params["folder"]
        params["query"] = "ALL"
    params["max_results"], params["latest"] = most, most == 1


def _names_folder(wording: str, folder: str) -> bool:
    name = re.escape(re.split(r"[/.]", folder)[-1])
    pattern = rf"\b(?:in|from|of|under) (?:the |my )?\W?{name}\b|\b{name}\W? (?:folder|e?mail)"
    return bool(re.search(pattern, wording, re.IGNORECASE))


def _pick_files(agent: AgentContext, resource: str, guarded: Guarded, most: int, end: End) -> None:
    """The model sees no names or times, so it gives a glob and code chooses among the matches."""
    glob, matches = guarded.params["glob"], list[dict[str, Any]]()
    while True:
        page = agent.query(resource, {"glob": glob, "offset": len(matches), "max_rows": 10_000})
        matches += (dict(zip(page["columns"], row, strict=True)) for row in page["rows"])
        if len(matches) > agent.ports.limits.sweep_items:
            raise TooLarge("The glob matches too many files to choose among. Name a folder.")
        if not (page["truncated"] and page["rows"]):
            break
    files = [it for it in matches if it["type"] == "file"] or matches
    files.sort(key=lambda it: (it["modified"], it["path"]), reverse=end == "newest")
    if files:
        guarded.params = {"paths": [it["path"] for it in files[:most]]}
        guarded.corrections.append(
            f"Of the {len(files):,} that match {glob!r}, the {end} {min(most, len(files)):,} "
            "was chosen by modification time."
        )
