"""Shows a rollback's or a redo's dry run, asks, and then does only what was shown."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...application.messages.answers import RewriteReport
from ...domain.errors import Forbidden, InvalidRequest, NotFound, StalePreview
from ..client.client import Client
from .output import counted, say, working
from .run_output import print_conflict, print_report, runs_of
from .session import Session

_CHOSEN = {
    "now": "Keep the later work",
    "before": "Overwrite it",
    "difference": "Take off the difference",
}
_SHOWN = 50


@dataclass(frozen=True)
class PromptOptions:
    chosen: Mapping[str, list[str] | None]
    """For each choice, the items that were named."""
    take_all: str | None
    digest: str | None
    dry_run: bool
    yes: bool
    pause: bool = False

    @property
    def has_choices(self) -> bool:
        return bool(self.take_all or any(self.chosen.values()))


@dataclass(frozen=True)
class Prompt:
    session: Session
    client: Client
    call: "partial[RewriteReport]"
    options: PromptOptions
    is_redo: bool

    def run(self) -> RewriteReport:
        options, will_ask = self.options, self.session.will_ask(yes=self.options.yes, always=True)
        if options.has_choices and not (will_ask or options.dry_run or options.digest):
            raise InvalidRequest(
                "A choice holds only for the value that you saw. Add --digest, from a --dry-run."
            )
        if not (will_ask or options.dry_run or options.has_choices or options.pause):
            # Nobody can be asked here, so this only refuses a call that lacks a token or --yes.
            self.session.confirm("", yes=options.yes, always=True)
            return self._carry_out(self.call.keywords.get("run_id"), {"digest": options.digest})
        while True:
            report, how = self._dry_run(shows_choices=will_ask or options.dry_run)
            if options.pause and not options.dry_run and not will_ask:
                self._confirm(report)  # Pauses the agents, even if a conflict then stops it.
            if options.dry_run or (
                report.conflicts and self.call.keywords["on_conflict"] == "stop"
            ):
                return report
            if will_ask:
                with redirect_stdout(sys.stderr):
                    print_report(report, hints=False)
            self._confirm(report)
            try:
                return self._carry_out(report.run_id if len(report.run_ids) == 1 else None, how)
            except StalePreview:
                if options.digest or not will_ask:
                    raise
                say(
                    "It has changed since that was shown, and nothing was done.",
                    "yellow",
                    stderr=True,
                )

    def _dry_run(self, *, shows_choices: bool) -> tuple[RewriteReport, dict[str, Any]]:
        """Also returns the arguments that do what it shows."""
        with working("Checking"):
            report = self.call(dry_run=True, digest=self.options.digest)
        how: dict[str, Any] = {"digest": report.digest}
        if self.options.has_choices:
            resolutions = self._resolutions(report, shows_choices)
            how |= {"resolutions": resolutions, "resolve_all": self.options.take_all}
            with working("Checking the choices"):
                report = self.call(dry_run=True, **how)
        return report, how

    def _resolutions(self, report: RewriteReport, is_shown: bool) -> list[dict[str, Any]]:
        named: dict[str, str] = {}
        for take, item in (
            (take, it) for take, items in self.options.chosen.items() for it in items or ()
        ):
            if named.setdefault(item, take) != take:
                raise InvalidRequest(f"There are two choices for '{item}'.")
        found, places, settled = [], dict[str, set[str | None]](), 0
        for it in self.client.conflicts(report.conflicts_cursor or ""):
            name = next((n for n in (f"{it.collection}:{it.key}", it.key) if n in named), None)
            if name:
                places.setdefault(name, set()).add(it.collection)
                found.append(
                    it.model_dump(include={"action_id", "collection", "key"})
                    | {"take": named[name]}
                )
            chosen = named[name] if name else self.options.take_all
            settled += chosen in it.choices
            if is_shown and chosen and chosen in it.choices and (name or settled <= _SHOWN):
                with redirect_stdout(sys.stderr):
                    print_conflict(it, _CHOSEN[chosen])
        for name in named:
            if name not in places:
                raise InvalidRequest(f"No conflict is about '{name}', so nothing was done.")
            if len(places[name]) > 1:
                raise InvalidRequest(f"Several collections have '{name}'. Give COLLECTION:KEY.")
        if is_shown:
            say(f"These choices settle {counted(settled, 'conflict')}.", "bold", stderr=True)
        return found

    def _confirm(self, report: RewriteReport) -> None:
        agents = [] if self.is_redo else self._agents_at_work(report)
        question = f"{'Redo' if self.is_redo else 'Roll back'} {runs_of(report)}?"
        if offers := bool(agents and not self.options.pause):
            question += f" To pause {', '.join(agents)} first, type pause."
        answer = self.session.confirm(
            question, yes=self.options.yes, always=True, or_answer="pause" if offers else "yes"
        )
        for agent in agents if self.options.pause or answer == "pause" else ():
            self.client.pause_agent(agent, "Its work is being rolled back.")
            say(f"{agent} is paused.", stderr=True)

    def _agents_at_work(self, report: RewriteReport) -> list[str]:
        """The runs' owners that are agents, and not yet paused."""
        found = []
        for name in sorted({self.client.get_run(id).owner for id in report.run_ids}):
            with suppress(NotFound, Forbidden, InvalidRequest):
                found += [] if self.client.report_card(name).pauses else [name]
        return found

    def _carry_out(self, run_id: str | None, how: Mapping[str, Any]) -> RewriteReport:
        def undone() -> tuple[int, int]:
            counts = self.client.get_run(run_id or "").counts
            done = counts.get("compensated", 0)
            return done, done + counts.get("executed", 0) + counts.get("compensating", 0)

        progress: Callable[[], tuple[int, int]] | None = (
            undone if run_id and not self.is_redo else None
        )
        with working("Redoing" if self.is_redo else "Rolling back", progress):
            return self.call(**how)
