"""Works out a step's inputs: applies its control steps' overrides, and then the guards."""

from collections import Counter
from collections.abc import Mapping, Sequence
from glob import escape
from typing import Any

from ...domain.errors import InvalidOperation
from ...domain.makers.bounds import Bounds, bounds_in
from ...domain.makers.findings import Candidate, Item
from ...domain.makers.overrides import Override, overridden
from ...domain.makers.steps import Step
from .agent_context import AgentContext
from .analysers import analyse
from .guards import Cap, Guarded, guard
from .requests import SweepParams
from .script import Prepared, Result, Script
from .validation import require_valid, table_named

ITEMS_PER_SWEEP_ACTION = 50_000
"""The most items from which a reviewer can exclude some."""

_EXCEPTION = "No cap can hold what was asked for, as when it makes an exception. Check the preview."


class Preparer:
    def __init__(
        self,
        agent: AgentContext,
        script: Script,
        results: Mapping[str, Result],
        earlier: Mapping[str, Prepared],
    ) -> None:
        self._agent, self._script, self._results, self._earlier = agent, script, results, earlier

    def prepare(self, step: Step) -> Prepared:
        overrides = [o for it in self._results.values() for o in it.overrides if o.step == step.id]
        params = overridden(step.params, overrides)
        require_valid(self._agent, step, params)
        if step.kind == "query":
            return Prepared(operation="query", params=params, overrides=overrides)
        if self._script.origin == "sweep":
            return self._part_of_a_sweep(step)
        by_model = self._script.by_model or bool(overrides)
        cap, has_exception = self._cap(step, overrides)
        if step.kind == "sweep":
            prepared, guarded = self._sweep(step, params, cap.most), Guarded({})
        else:
            guarded = guard(self._agent, step, params, cap) if by_model else Guarded(params)
            prepared = Prepared(operation=step.operation or "", params=guarded.params)
        limits = (cap.most, prepared.most, *(it.most_changed for it in step.accept))
        corrections = [*prepared.corrections, *guarded.corrections, *[_EXCEPTION] * has_exception]
        # A sweep only guesses. And a person's own action would run at once, though it is unseen.
        unseen = step.kind == "sweep" or (by_model and not self._agent.caller.is_agent)
        return prepared.model_copy(
            update={
                "reason": self._reason(step, overrides, corrections, prepared.reason),
                "most": min((it for it in limits if it is not None), default=None),
                "overrides": overrides,
                "corrections": corrections,
                "needs_person": unseen or guarded.overreached or has_exception,
            }
        )

    def _cap(self, step: Step, overrides: Sequence[Override]) -> tuple[Cap, bool]:
        script, controls = self._script, {it.control_step for it in overrides}
        wordings = [it.prompt for it in script.steps if it.id in controls]
        wordings += [script.objective] if script.by_model or overrides else []
        every = [bounds_in(wording) for wording in wordings]
        caps = [max(it.counts) for it in every if it.counts]
        if script.by_model and script.bounds.counts:
            caps.append(self._share(step, script.bounds))
        if caps and min(caps) <= 0:
            raise InvalidOperation("What was asked for allows no more items to be changed.")
        end = next((it.end for it in reversed(every) if it.end), None)
        cap = Cap(min(caps, default=None), end, " ".join(wordings), bool(overrides))
        return cap, any(it.has_exception for it in every)

    def _share(self, step: Step, bounds: Bounds) -> int:
        """This step's part of the stated total, so that many small steps cannot exceed it."""
        changing = [it.id for it in self._script.steps if it.changes_things]
        if len(changing) == len(bounds.counts):
            return bounds.counts[changing.index(step.id)]
        used = sum(
            min(self._earlier[id].most or 0, self._results[id].affected_count)
            for id in changing
            if id in self._results
        )
        return sum(bounds.counts) - used

    def _sweep(self, step: Step, params: Mapping[str, Any], most: int | None) -> Prepared:
        options, resource = SweepParams.model_validate(params), step.resource or ""
        if options.table:
            table = table_named(self._agent.describe(resource), options.table) or options.table
            options = options.model_copy(update={"only": (escape(table),)})
        here = (it.id for it in self._script.steps if it.resource == resource)
        kept = {item for id in here if id in self._earlier for item in self._earlier[id].decided}
        analysis = analyse(self._agent, resource, options, kept)
        found = sorted(analysis.report.candidates, key=lambda it: -it.confidence)
        going = found[: min(most or len(found), ITEMS_PER_SWEEP_ACTION)]
        if not going:
            return Prepared(operation="delete", params={}, nothing_to_do=True)
        collection, keys = going[0].collection, sorted(it.key for it in going)
        copies = {finding.keeps for it in going for finding in it.findings if finding.keeps}
        left = f"Of the {len(found):,} that were found, it takes the {len(going):,} most certain."
        return Prepared(
            operation="delete",
            params=analysis.survey.removal(collection, keys),
            reason=findings_summary(going),
            confidence=going[-1].confidence,
            corrections=[left] if len(going) < len(found) else [],
            most=len(keys),
            decided=[Item(collection, key) for key in (*keys, *sorted(copies))],
        )

    def _part_of_a_sweep(self, step: Step) -> Prepared:
        params, corrections = step.params, []
        keys = params.get("ids") or params["paths"]
        if step.after and (options := self._script.sweep):
            # Rows that a reviewer unticked since are kept, and so is whatever they need.
            table = params["table"]
            narrowed = options.model_copy(update={"only": (escape(table),)})
            analysis = analyse(self._agent, step.resource or "", narrowed)
            still = {it.key for it in analysis.report.candidates}
            if dropped := sum(key not in still for key in keys):
                corrections.append(f"Left out, being needed or changed since: {dropped:,}.")
            keys = [key for key in keys if key in still]
            params = analysis.survey.removal(table, keys)
        return Prepared(
            operation="delete",
            params=params,
            reason=self._reason(step, (), corrections),
            confidence=self._script.confidence,
            corrections=corrections,
            most=len(keys),
            needs_person=True,
            nothing_to_do=not keys,
        )

    def _reason(
        self, step: Step, overrides: Sequence[Override], corrections: Sequence[str], found: str = ""
    ) -> str:
        """Corrections go in the action's reason, since every review screen shows that."""
        steps = self._script.steps
        number = [it.id for it in steps].index(step.id) + 1
        place = f"Step {number} of {len(steps)} ({step.id}): " if len(steps) > 1 else ""
        lines = [
            self._script.objective,
            f"{place}{step.description}".rstrip(": "),
            *map(str, overrides),
            *corrections,
            found,
        ]
        return "\n".join(" ".join(line.split())[:1_500] for line in lines if line.strip())[:20_000]


def findings_summary(candidates: Sequence[Candidate]) -> str:
    found = Counter(name for it in candidates for name in {f.analyser for f in it.findings})
    return f"Found by the analysers: {', '.join(f'{n:,} {it}' for it, n in sorted(found.items()))}."
