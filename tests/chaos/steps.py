"""The steps of the protocol, and hooks around the product's code that announce each of them."""

import functools
import pkgutil
import threading

from .plan import RESOURCES

_OF_EVERY_RESOURCE = (
    "execution: claimed",
    "execution: undo data kept",
    "execution: changed, not committed",
    "execution: committed, not recorded",
    "compensation: claimed",
    "compensation: changed, not committed",
    "compensation: committed, not recorded",
    "recovery: marker read, not recorded",
)
_OF_ONE_RESOURCE = (
    "execution: contents in the vault (folder)",
    "execution: marked, not tidied (folder)",
    "compensation: marked, not tidied (folder)",
    "recovery: partly taken back (folder)",
    "execution: logged, not sent (tool)",
    "compensation: logged, not sent (tool)",
)
_BEFORE_SAVING = {
    "action.proposed": "proposal: previewed, not recorded",
    "run.rollback_went_ahead": "rollback: rehearsed",
    "run.rollback_finished": "rollback: all undone, not recorded",
    "run.contents_archived": "archive: written, not recorded",
}
_AFTER_SAVING = {
    "action.held": "proposal: held, not answered",
    "action.approved": "approval: recorded, not claimed",
    "action.executed": "execution: recorded, not answered",
    "action.compensated": "compensation: recorded",
    "action.execution_interrupted": "recovery: claim released",
    "run.rollback_started": "rollback: claimed",
    "run.rollback_went_ahead": "rollback: went ahead",
    "run.rollback_finished": "rollback: recorded, not answered",
    "run.contents_archived": "archive: recorded, not tidied",
}
_RESUMED = "recovery: rollback taken up"
_IN_THE_STORE = "store: written, not committed"
_CHECKPOINT = "checkpoint: in its folder, not in the store"

STEPS = (
    *(f"{step} ({kind})" for step in _OF_EVERY_RESOURCE for kind in RESOURCES),
    *_OF_ONE_RESOURCE,
    *_BEFORE_SAVING.values(),
    *_AFTER_SAVING.values(),
    _RESUMED,
    _IN_THE_STORE,
    _CHECKPOINT,
)

LEADS_TO = {
    **{
        f"recovery: marker read, not recorded ({kind})": f"execution: claimed ({kind})"
        for kind in RESOURCES
    },
    "recovery: partly taken back (folder)": "execution: changed, not committed (folder)",
    "recovery: claim released": "execution: claimed (sqlite)",
    _RESUMED: "rollback: went ahead",
}
"""For each step of recovery, a kill that leaves it something to do."""

RESOURCE_CLASSES = {
    "postgres": "infrastructure.resources.postgres.resource.PostgresResource",
    "sqlite": "infrastructure.resources.sqlite.resource.SqliteResource",
    "folder": "infrastructure.resources.folder.resource.FolderResource",
    "tool": "infrastructure.resources.tools.http_tools.HttpTools",
}
SAVE = "infrastructure.store.store.SqlStore.save"

_WITHIN_AN_ATTEMPT = (
    ("postgres.markers.commit", "changed, not committed", None),
    ("sqlite.markers.write", None, "changed, not committed"),
    ("folder.steps.Step.take", None, "changed, not committed"),
    ("attempts.Attempts.commit", None, "marked, not tidied"),
    ("tools.sending.Sender.change", "logged, not sent", "changed, not committed"),
)
"""A function of the resources, the moment before it, and the moment after it."""


def steps_of(resources):
    absent = tuple(f"({kind})" for kind in RESOURCES if kind not in resources)
    return tuple(step for step in STEPS if not step.endswith(absent))


def wrap(target, wrapper):
    """From now on, `wrapper` gets each call of the product's function, with that function first."""
    path, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(f"safety_ledger.{path}")
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args, **kwargs):
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


class Hooks:
    """Calls `reach` with the name of each step that a thread of this process comes to."""

    def __init__(self, reach):
        self._reach, self._thread = reach, threading.local()

    def install(self):
        for kind, resource in RESOURCE_CLASSES.items():
            wrap(f"{resource}.apply", functools.partial(self._apply, kind))
            wrap(f"{resource}.undo", functools.partial(self._attempt, "compensation", kind))
            wrap(f"{resource}.outcome", functools.partial(self._outcome, kind))
        for target, before, after in _WITHIN_AN_ATTEMPT:
            self._around(f"resources.{target}", self._in_attempt, before, after)
        self._around("journal.vault.FileVault.put", self._in_attempt, None, "contents in the vault")
        for target, step in (
            ("resources.folder.steps.Step.take_back", "recovery: partly taken back (folder)"),
            ("journal.entries.SqlJournal.write", _IN_THE_STORE),
            ("audit.checkpoint_folder.CheckpointFolder.add", _CHECKPOINT),
        ):
            self._around(target, self._reach, None, step)
        wrap(SAVE, self._save)

    def _around(self, target, reach, before, after):
        def announced(original, *args, **kwargs):
            reach(before)
            result = original(*args, **kwargs)
            reach(after)
            return result

        wrap(f"infrastructure.{target}", announced)

    def _in_attempt(self, moment):
        if attempt := getattr(self._thread, "attempt", None):
            self._reach(f"{attempt[0]}: {moment} ({attempt[1]})")

    def _attempt(self, phase, kind, original, *args, **kwargs):
        self._thread.attempt = phase, kind
        try:
            self._in_attempt("claimed")
            marker = original(*args, **kwargs)
            self._in_attempt("committed, not recorded")
            return marker
        finally:
            self._thread.attempt = None

    def _apply(self, kind, original, resource, operation, approval, attempt, keep):
        def keeping(effect):
            receipt = keep(effect)
            self._in_attempt("undo data kept")
            return receipt

        arguments = resource, operation, approval, attempt, keeping
        return self._attempt("execution", kind, original, *arguments)

    def _outcome(self, kind, original, *args):
        marker = original(*args)
        self._reach(f"recovery: marker read, not recorded ({kind})")
        return marker

    def _save(self, original, store, *aggregates, **options):
        events = [event for aggregate in aggregates for event in aggregate.pending]
        for event in events:
            self._reach(_BEFORE_SAVING.get(event.TOPIC))
        original(store, *aggregates, **options)
        for last in events[-1:]:
            resumes = getattr(last, "resumes", False)
            self._reach(_RESUMED if resumes else _AFTER_SAVING.get(last.TOPIC))
