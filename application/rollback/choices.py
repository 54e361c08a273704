"""A reviewer's choices, each bound to the value that its conflict showed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...domain.action import Action
from ...domain.aggregate import Ref
from ...domain.errors import InvalidRequest
from ...domain.merge import Conflict, Take
from ..actions.presenting import conflict_answer
from ..ports.store import Journal
from .conflict_pages import in_pages
from .later_work import LaterWork
from .plan import Plan

Choose = Callable[[Conflict], Take | None]
Record = tuple[dict[Take, int], tuple[Ref, ...]]


class Choices:
    def __init__(self) -> None:
        self._made: dict[int, tuple[Take, int]] = {}
        """By the hash of an action and an item: the choice, and the hash of what was shown."""

    @classmethod
    def made_for(cls, plan: Plan) -> "Choices":
        """For the conflicts that the plan has now. Raises `InvalidRequest` if one does not fit."""
        found, job, named = cls(), plan.job, dict[tuple[Any, ...], Take]()
        for it in job.resolutions:
            if named.setdefault((it.action_id, it.collection, it.key), it.take) != it.take:
                raise InvalidRequest(f"There are two choices for {_named(it.collection, it.key)}.")
        for action in plan.left:
            for conflict in plan.conflicts_of(action):
                take = named.pop((action.id, conflict.collection, conflict.key), None)
                if take and take not in conflict.choices:
                    raise InvalidRequest(_not_offered(take, conflict))
                if (take := take or job.resolve_all) and take in conflict.choices:
                    found._add(
                        action.id, conflict.collection, conflict.key, take, conflict.fingerprint
                    )
        for action_id, collection, key in named:
            raise InvalidRequest(
                f"Action {action_id} has no conflict in {_named(collection, key)}, so nothing was "
                "done. A dry run lists the conflicts."
            )
        if not found._made:
            raise InvalidRequest(f"No conflict offers '{job.resolve_all}', so nothing was done.")
        return found

    @classmethod
    def recorded(cls, journal: Journal, pages: Iterable[Ref]) -> "Choices":
        found = cls()
        for it in (it for page in pages for it in journal.read(page)):
            found._add(it["action_id"], it["collection"], it["key"], it["take"], it["fingerprint"])
        return found

    def __bool__(self) -> bool:
        return bool(self._made)

    def record(self, journal: Journal, plan: Plan, run_id: str) -> Record:
        """Journal one run's choices, with the values that were shown, before any is carried out."""
        counts = Counter[Take]()

        def entries() -> Iterator[dict[str, Any]]:
            for action in (it for it in plan.left if it.run_id == run_id):
                for it in plan.conflicts_of(action):
                    if made := self._made.get(hash((action.id, it.collection, it.key))):
                        counts[made[0]] += 1
                        shown = conflict_answer(action.id, it).model_dump(mode="json")
                        yield shown | {"take": made[0], "fingerprint": it.fingerprint}

        pages = tuple(journal.keep_note(run_id, page) for page in in_pages(entries()))
        return dict(counts), pages

    def for_one_try(self, later: LaterWork) -> Callable[[Action], Choose]:
        """A choice holds if its item is as shown, or an earlier choice in this try changed it."""
        settled: dict[int, str] = {}

        def choose(action: Action, conflict: Conflict) -> Take | None:
            item = conflict.collection, conflict.key
            take, shown = self._made.get(hash((action.id, *item)), (None, 0))
            is_as_shown = shown == hash(conflict.fingerprint)
            if take is None or not (is_as_shown or settled.get(hash(item), action.id) != action.id):
                return None
            if take == "before" and later.is_left(*item):
                return None  # Undoing the later action would bring this one's value back.
            settled.setdefault(hash(item), action.id)
            return take

        return lambda action: lambda conflict: choose(action, conflict)

    def _add(
        self, action_id: str, collection: str | None, key: str | None, take: Take, fingerprint: str
    ) -> None:
        self._made[hash((action_id, collection, key))] = take, hash(fingerprint)


def _named(collection: str | None, key: str | None) -> str:
    return f"'{key!s:.200}' of {collection!s:.200}"


def _not_offered(take: Take, conflict: Conflict) -> str:
    offered = " or ".join(f"'{it}'" for it in conflict.choices)
    why = " It is for numbers that were changed since." if take == "difference" else ""
    return (
        f"'{take}' cannot settle {_named(conflict.collection, conflict.key)}.{why} "
        f"{conflict.reason} {f'Choose {offered}.' if offered else 'No choice can.'}"
    )
