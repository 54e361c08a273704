"""The steps of the protocol, at each of which a server is killed."""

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
BEFORE_SAVING = {
    "action.proposed": "proposal: previewed, not recorded",
    "run.rollback_went_ahead": "rollback: checked",
    "run.rollback_finished": "rollback: all undone, not recorded",
    "run.contents_archived": "archive: copied, not recorded",
}
AFTER_SAVING = {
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
RESUMED = "recovery: rollback taken up"
IN_THE_STORE = "store: written, not committed"
GROUP = "store: several saves committed together, none answered"
ZIPPED = "archive: file written, not indexed"
CHECKPOINT = "checkpoint: in its folder, not in the store"

BEGUN = "recording: call begun, not answered"
COMPARED = "recording: compared, not committed"
OBSERVED = "recording: observed, not in the ledger"
MARKED = "recording: marked, not saved"
SAVED = "recording: saved, not struck off"
NOT_ANSWERED = "gateway: recorded, not answered"

_DOING = ("claimed", "undo data kept", "changed, not committed", "committed, not recorded")
UNDOING = ("claimed", "changed, not committed", "committed, not recorded")
DATABASES = ("postgres", "sqlite")
_PHASES = (
    ({"transactions"}, "transaction", _DOING, DATABASES),
    ({"gateway"}, "gateway commit", _DOING, ("postgres",)),
    ({"gateway"}, "held gateway commit", _DOING, ("postgres",)),
    ({"gateway", "schema changes"}, "gateway migration", _DOING, ("postgres",)),
    ({"schema changes"}, "schema change", _DOING, DATABASES),
    ({"schema changes"}, "schema undo", UNDOING, DATABASES),
    ({"partial undo"}, "partial undo", UNDOING, DATABASES),
    ({"redo"}, "redo", UNDOING, (*DATABASES, "folder")),
)
"""Each other kind of attempt: the parts that it needs, its name, its moments and its resources."""
OF_A_PART = {
    "gateway": (f"{NOT_ANSWERED} (postgres)",),
    "partial undo": ("partial undo: recorded",),
    "redo": ("redo: recorded", "redo: all redone, not recorded", "redo: recorded, not answered"),
    "recorded changes": (BEGUN, COMPARED, OBSERVED, MARKED, SAVED),
}
BEFORE_SAVING_A_PART = {"run.redo_finished": "redo: all redone, not recorded"}
AFTER_SAVING_A_PART = {
    "action.partly_compensated": "partial undo: recorded",
    "action.redone": "redo: recorded",
    "run.redo_finished": "redo: recorded, not answered",
}

COPYING = (
    "store copy: one table copied",
    "store copy: all copied, not committed",
    "store copy: committed, source not retired",
)
MIGRATING = (
    "migration: first step applied",
    "migration: last step applied, not committed",
    "migration: committed",
)
"""These two have their kills after the storm, while the servers are stopped."""

OF_EVERY_CAMPAIGN = (
    *(f"{step} ({kind})" for step in _OF_EVERY_RESOURCE for kind in RESOURCES),
    *_OF_ONE_RESOURCE,
    *BEFORE_SAVING.values(),
    *AFTER_SAVING.values(),
    RESUMED,
    IN_THE_STORE,
    GROUP,
    ZIPPED,
    CHECKPOINT,
)
STEPS = (
    *OF_EVERY_CAMPAIGN,
    *(f"{name}: {at} ({it})" for _, name, moments, on in _PHASES for at in moments for it in on),
    *(step for steps in OF_A_PART.values() for step in steps),
    *COPYING,
    *MIGRATING,
)

LEADS_TO = {
    **{
        f"recovery: marker read, not recorded ({kind})": f"execution: claimed ({kind})"
        for kind in RESOURCES
    },
    "recovery: partly taken back (folder)": "execution: changed, not committed (folder)",
    "recovery: claim released": "execution: claimed (sqlite)",
    RESUMED: "rollback: went ahead",
}
"""For each step of recovery, a kill that leaves it something to do."""


def steps_of(plan):
    absent = [f"({kind})" for kind in RESOURCES if kind not in plan.resources]
    for turn, step in enumerate(_OF_EVERY_RESOURCE if plan.short else (), plan.seed):
        picked = plan.resources[turn % len(plan.resources)]
        absent += [f"{step} ({kind})" for kind in RESOURCES if kind != picked]
    steps = (*OF_EVERY_CAMPAIGN, *steps_of_the_parts(plan))
    return plan.steps or tuple(step for step in steps if not step.endswith(tuple(absent)))


def steps_at_rest(plan):
    return COPYING * plan.copies_the_store + MIGRATING * ("migration" in plan.parts)


def steps_of_the_parts(plan):
    for parts, name, moments, resources in _PHASES:
        kinds = [it for it in resources if it in plan.resources]
        if parts <= {*plan.parts}:
            taken = moments[-2:] if plan.short else moments
            yield from (f"{name}: {moment} ({kind})" for moment in taken for kind in kinds)
    for part in plan.parts:
        yield from OF_A_PART.get(part, ())
