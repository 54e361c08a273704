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

STEPS = (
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
    return plan.steps or tuple(step for step in STEPS if not step.endswith(tuple(absent)))
