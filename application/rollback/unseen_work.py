"""Later actions that still stand, and whose writes the ledger cannot compare with an undo's."""

from collections.abc import Collection

from ...domain.action import Action
from ...domain.rules.concern import amount
from ..ports.resource import Resource
from ..ports.store import Store


def forgotten(later: Action) -> str:
    return (
        f"The later run '{later.run_id}' wrote here too, and its contents are no longer kept. "
        "Nothing shows whether it wrote the same items again."
    )


def unrecorded(
    store: Store, resource: Resource, sequence: int, known: Collection[str]
) -> str | None:
    """Words for the actions after that commit that only the resource knows, if there are any."""
    others = sorted(resource.executed_after(sequence).difference(known))
    loaded = store.load_many(Action, others) if others else []
    under_way = [it for it in loaded if it.executed or it.status in ("executing", "unknown")]
    if not (count := len(others) - len(under_way)):
        return None
    return (
        f"The database holds {amount(count, 'later action')} whose execution the ledger has no "
        "record of, as after a restore of the ledger from a backup. Any that belongs to this run "
        "still stands."
    )
