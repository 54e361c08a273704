"""Takes the values of secret columns out of what anyone is shown."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.errors import ContentsUnavailable
from ...domain.rules.case import Case
from ...domain.secret_columns import HIDDEN, SecretColumns, without_values
from ...domain.verdict import Verdict
from ..messages.answers import ActionAnswer, ConflictAnswer, RewriteReport
from ..ports.store import Journal, Store

R = TypeVar("R", bound=RewriteReport)

_MOST_VALUES = 40_000
"""As many as the statements of the largest transaction can spell out, before and after."""


@dataclass(frozen=True)
class Secrets:
    store: Store
    by_resource: Mapping[str, SecretColumns]

    def of(self, resource: str) -> SecretColumns:
        return self.by_resource.get(resource) or SecretColumns()

    @property
    def any_are_set(self) -> bool:
        return any(self.by_resource.values())

    def effect(self, action: Action, ref: str, journal: Journal | None = None) -> Effect:
        whole = (journal or self.store.journal).read_effect(ref)
        return self.of(action.proposed.resource).hidden(whole)

    def values_of(self, action: Action) -> set[object]:
        """Those that it changes, which its statement, its reason or its verdict may quote."""
        columns, values = self.of(action.proposed.resource), set[object]()
        for ref in {it.effect for it in (action.preview, action.executed) if it and columns}:
            with suppress(ContentsUnavailable):
                effect = self.store.journal.read_effect(ref)
                values.update(islice(columns.values_in(effect), _MOST_VALUES))
        return values

    def in_params(self, resource: str, params: dict[str, Any] | None) -> dict[str, Any] | None:
        """Hides what a keyed operation sets in a secret column, however short the value is."""
        if not ((columns := self.of(resource)) and params and params.get("set")):
            return params
        table, cells = str(params.get("table")), params["set"].items()
        return params | {"set": {c: HIDDEN if columns.has(table, c) else it for c, it in cells}}

    def in_action(self, action: Action, answer: ActionAnswer) -> ActionAnswer:
        if not (columns := self.of(action.proposed.resource)):
            return answer
        fields, values = answer.model_dump(), self.values_of(action)
        fields["params"] = self.in_params(action.proposed.resource, fields["params"])
        result = fields["result"] or {}
        output = result.get("output") or {}
        for returned in output.get("statements", [output]) if isinstance(output, dict) else ():
            places = [at for at, it in enumerate(returned.get("columns", ())) if columns.names(it)]
            for row in returned.get("rows", ()):
                row[:] = [HIDDEN if at in places else cell for at, cell in enumerate(row)]
        quoting = [(fields, "params"), (fields, "reason"), (result, "output")]
        quoting += [(fields["validation"], "reasoning"), (fields["error"] or {}, "detail")]
        quoting += [(risk, "description") for risk in fields["validation"]["risks"]]
        for holder, name in quoting:
            holder[name] = without_values(holder.get(name), values)
        return ActionAnswer.model_validate(fields)

    def in_case(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
        """For a question to the model."""
        if not ((columns := self.of(case.resource)) and isinstance(case.effect, Effect)):
            return case, verdict
        values = set(islice(columns.values_in(case.effect), _MOST_VALUES))
        hidden = replace(
            case,
            effect=columns.hidden(case.effect),
            operation=replace(case.operation, params=without_values(case.operation.params, values)),
            reason=without_values(case.reason, values),
        )
        risks = [
            it.model_copy(update={"description": without_values(it.description, values)})
            for it in verdict.risks
        ]
        words = {"reasoning": without_values(verdict.reasoning, values), "risks": tuple(risks)}
        return hidden, verdict.model_copy(update=words)

    def in_words(self, action_id: str | None, words: str | None) -> str | None:
        action = (
            self.store.load(Action, action_id) if words and action_id and self.any_are_set else None
        )
        hidden: str | None = without_values(words, self.values_of(action)) if action else words
        return hidden

    def in_report(self, report: R) -> R:
        return report.model_copy(update={"conflicts": [*map(self.in_conflict, report.conflicts)]})

    def in_conflict(self, it: ConflictAnswer) -> ConflictAnswer:
        action = self.store.load(Action, it.action_id) if self.any_are_set else None
        if not (action and it.collection and (columns := self.of(action.proposed.resource))):
            return it
        states, collection = (it.before, it.after, it.now), it.collection
        cells = (cell for state in states for cell in (state or {}).items())
        reason = without_values(
            it.reason, [v for name, v in cells if columns.has(collection, name)]
        )
        shown = dict(
            zip(("before", "after", "now"), columns.in_states(collection, states), strict=True)
        )
        return it.model_copy(update={**shown, "reason": reason})
