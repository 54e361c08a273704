"""What a person with grants may see: only work that lies wholly within them.

For any other caller every answer is yes. An agent's view is narrowed by ownership instead.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from ...domain.action import Action
from ...domain.action_events import Executed, PreviewSummary
from ...domain.errors import ContentsUnavailable, Forbidden
from ...domain.freeze import Freeze
from ...domain.grants import places_in
from ...domain.principal import Caller, Principal
from ...domain.run import Run, RunOpened
from ..messages.answers import ConflictAnswer
from ..ports.store import ActionFilter, LoggedEvent, Store, Window

R = TypeVar("R")

_AT_ONCE = 200


class VisibleTo:
    """Make one for each call, since it remembers its answers."""

    def __init__(self, store: Store, caller: Caller) -> None:
        self._store, self._caller, self.is_all = store, caller, not caller.is_limited
        self._known: dict[tuple[str, str], bool] = {}

    def action(self, action: Action) -> bool:
        return self.is_all or action.proposed.proposer == self._caller.name or self.items_of(action)

    def items_of(self, action: Action) -> bool:
        """With no preview nobody knows what it touches, so it needs the whole resource."""
        resource = action.proposed.resource
        if self.is_all or self._caller.oversees(resource):
            return True
        if not (self._caller.knows_of(resource) and action.preview):
            return False
        return all(self._caller.oversees(resource, it) for it in self._places(action))

    def action_id(self, id: str) -> bool:
        def find() -> bool:
            return (action := self._store.load(Action, id)) is not None and self.action(action)

        return self._remembered("action", id, find)

    def run(self, id: str) -> bool:
        """If any of its actions is. Its other actions stay out of sight."""

        def find() -> bool:
            run = self._store.load(Run, id)
            is_own = run is not None and self.principal(run.opened.owner)
            return is_own or any(map(self.action, self.actions_of(id)))

        return self._remembered("run", id, find)

    def whole_run(self, id: str) -> bool:
        return self._remembered("whole", id, lambda: all(map(self.action, self.actions_of(id))))

    def actions_of(self, run_id: str) -> Iterator[Action]:
        """Visible or not."""
        ids = [id for _, id in self._store.views.actions(ActionFilter(run_id), Window())]
        for start in range(0, len(ids), _AT_ONCE):
            yield from self._store.load_many(Action, ids[start : start + _AT_ONCE])

    def principal(self, name: str) -> bool:
        """The caller, or an agent that can do nothing outside the caller's grants."""

        def find() -> bool:
            it = self._store.load(Principal, name)
            is_agent = it is not None and it.role == "agent" and bool(it.grants)
            return bool(it and is_agent and self._caller.oversees_all_of(it.grants))

        return name == self._caller.name or self._remembered("principal", name, find)

    def freeze(self, freeze: Freeze) -> bool:
        """One that stops everybody's work on what they oversee is theirs to know of."""
        resource, principal = freeze.declared.resource, freeze.declared.principal
        if resource is not None:
            return self._caller.knows_of(resource)
        return principal is None or self.principal(principal)

    def event(self, logged: LoggedEvent) -> bool:
        if self.is_all:
            return True
        event, fields = logged.event, vars(logged.event)
        subject, _, id = event.originator_id.partition(":")
        if subject == "refusal" and event.actor == self._caller.name:
            return True
        if logged.action_id or fields.get("action_id"):
            return self.action_id(logged.action_id or fields["action_id"])
        if subject == "run":  # A rollback's or an allowance's numbers are of all its actions.
            is_about_all = not isinstance(event, RunOpened) and event.actor != self._caller.name
            return self.run(id) and (not is_about_all or self.whole_run(id))
        if subject == "freeze":
            return (freeze := self._store.load(Freeze, id)) is not None and self.freeze(freeze)
        if resource := id if subject == "resource" else fields.get("resource"):
            return self._caller.oversees(resource)
        about = id if subject in ("principal", "standing") else fields.get("principal")
        return self.principal(about or fields.get("owner") or event.actor)

    def rows(
        self,
        fetch: Callable[[Window], Sequence[R]],
        window: Window,
        position: Callable[[R], int],
        is_visible: Callable[[R], bool],
    ) -> Sequence[R]:
        """Reads on past the rows that are hidden, so that a page is only short at the end."""
        if self.is_all:
            return fetch(window)
        found: list[R] = []
        wanted, window = window.limit, replace(window, limit=max(window.limit or 0, _AT_ONCE))
        while (wanted is None or len(found) < wanted) and (rows := fetch(window)):
            found += filter(is_visible, rows)
            window = replace(window, after=position(rows[-1]))
        return found[:wanted]

    def ids(
        self,
        fetch: Callable[[Window], Sequence[tuple[int, str]]],
        window: Window,
        is_visible: Callable[[str], bool],
    ) -> Sequence[tuple[int, str]]:
        return self.rows(fetch, window, lambda it: it[0], lambda it: is_visible(it[1]))

    def events(
        self, fetch: Callable[[Window], Sequence[LoggedEvent]], window: Window
    ) -> Sequence[LoggedEvent]:
        return self.rows(fetch, window, lambda it: it.position, self.event)

    def conflict(self, it: ConflictAnswer) -> ConflictAnswer:
        """Without the name of a run that is out of sight."""
        if it.other_run_id is None or self.run(it.other_run_id):
            return it
        reason = it.reason.replace(f"The run '{it.other_run_id}'", "Work outside your grants")
        return it.model_copy(update={"other_run_id": None, "reason": reason})

    def require_actions(self, actions: Iterable[Action], advice: str) -> None:
        if not (self.is_all or all(map(self.items_of, actions))):
            raise Forbidden(f"Some of that work is outside your grants. {advice}")

    def require_principal(self, name: str, to: str) -> None:
        if not self.principal(name):
            raise Forbidden(f"'{name}' can work outside your grants, so you cannot {to}.")

    def _places(self, action: Action) -> Iterator[str]:
        journal = self._store.journal
        sources: list[PreviewSummary | Executed | None] = [
            action.preview,
            action.stale_preview,
            action.executed,
        ]
        for source in filter(None, sources):
            try:
                yield from places_in(journal.read_effect(source.effect))
                if isinstance(source, PreviewSummary):
                    yield from journal.read(source.details)["reads"]
            except ContentsUnavailable:
                yield from (count.collection for count in source.changes)

    def _remembered(self, kind: str, id: str, find: Callable[[], bool]) -> bool:
        if self.is_all:
            return True
        if (kind, id) not in self._known:
            self._known[kind, id] = find()
        return self._known[kind, id]
