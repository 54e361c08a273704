"""A sweep: what is stale, duplicated or broken, as one run of deletes. It needs no model."""

from ...domain.makers.steps import Step
from .analysers import Analysis
from .requests import SweepOptions
from .script import Script
from .step_inputs import ITEMS_PER_SWEEP_ACTION, findings_summary


def script_for(analysis: Analysis, options: SweepOptions) -> Script:
    report, steps = analysis.report, list[Step]()
    ids: dict[str, list[str]] = {}
    for collection, first in analysis.order.items():
        going = [it for it in report.candidates if it.collection == collection]
        for start in range(0, len(going), ITEMS_PER_SWEEP_ACTION):
            part = going[start : start + ITEMS_PER_SWEEP_ACTION]
            step = Step(
                id=f"remove-{len(steps) + 1}",
                description=f"Remove {len(part):,} from {collection}. {findings_summary(part)}",
                resource=report.resource,
                operation="delete",
                params=analysis.survey.removal(collection, [it.key for it in part]),
                after=[id for other in first for id in ids[other]],
            )
            steps.append(step)
            ids.setdefault(collection, []).append(step.id)
    return Script(
        origin="sweep",
        objective=f"A sweep of {report.resource}. `safety-ledger progress` has each item's reason.",
        steps=steps,
        sweep=SweepOptions(**options.model_dump(include=set(SweepOptions.model_fields))),
        confidence=min(it.confidence for it in report.candidates),
    )
