"""Takes the values of secret columns out of what anyone is shown."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.errors import ContentsUnavailable
from ...domain.refusal import Refused
from ...domain.rules.case import Case
from ...domain.secret_columns import SecretColumns, key_without
from ...domain.secret_values import HIDDEN, Hiding
from ...domain.verdict import Verdict
from ..messages.answers import ActionAnswer, ConflictAnswer, RewriteReport
from ..ports.store import Journal, LoggedEvent, Store
from .lookups import read_if_kept

R = TypeVar("R", bound=RewriteReport)

_QUOTED_BY_POSTGRESQL = re.compile(r'(?:: |value )"(.+)"', re.DOTALL)
"""As in `invalid input syntax for type integer: "abc"`."""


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
        return self._columns_of(action).hidden((journal or self.store.journal).read_effect(ref))

    def hiding_for(self, *actions: Action) -> Hiding:
        """Of the values that they change or spell out, which any words about them may quote."""
        return Hiding(value for action in actions for value in self._values_of(action))

    def _values_of(self, action: Action) -> Iterator[object]:
        if not (columns := self._columns_of(action)):
            return
        journal = self.store.journal
        proposal = read_if_kept(journal, action.proposed.proposal) or {}
        yield from columns.given_in(proposal.get("params"))
        sources = action.preview, action.stale_preview, action.executed
        for ref in {it.effect for it in sources if it}:
            with suppress(ContentsUnavailable):
                yield from columns.values_in(journal.read_effect(ref))

    def in_params(self, resource: str, params: dict[str, Any] | None) -> Any:
        """What a keyed operation sets in a secret column is hidden however short it is."""
        if not ((columns := self.of(resource)) and params):
            return params
        hidden = Hiding(columns.given_in(params))(dict(params))
        if isinstance(cells := hidden.get("set"), dict):
            table = str(params.get("table"))
            hidden["set"] = {c: HIDDEN if columns.has(table, c) else it for c, it in cells.items()}
        return hidden

    def in_action(self, action: Action, answer: ActionAnswer) -> ActionAnswer:
        if not (columns := self.of(action.proposed.resource)):
            return answer
        fields, hide = answer.model_dump(), self.hiding_for(action)
        params, result, verdict = fields["params"] or {}, fields["result"], fields["validation"]
        fields["params"] = self.in_params(action.proposed.resource, fields["params"])
        if result:
            result["output"] = hide(columns.named_in(params).in_rows(result["output"]))
        offered = [*verdict["alternatives"], verdict["suggested_alternative"]]
        for holders, names in (
            ([fields], ("params", "reason", "message")),
            ([verdict], ("reasoning",)),
            ([fields["error"]], ("detail",)),
            ([fields["preview"], fields["stale_preview"]], ("notes",)),
            (fields["approvals"], ("message",)),
            (verdict["risks"], ("description",)),
            (offered, ("description", "safe_entity_ids")),
        ):
            for holder in filter(None, holders):
                holder.update({name: hide(holder[name]) for name in names})
        return ActionAnswer.model_validate(fields)

    def in_case(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
        """For a question to the model."""
        if not (columns := self.of(case.resource)):
            return case, verdict
        values = columns.given_in(case.operation.params)
        if isinstance(effect := case.effect, Effect):
            columns = columns.in_any_table()
            values += columns.values_in(effect)
            effect = columns.hidden(effect)
        hide = Hiding(values)
        operation = replace(case.operation, params=hide(case.operation.params))
        hidden = replace(case, effect=effect, operation=operation, reason=hide(case.reason))
        risks = [
            it.model_copy(update={"description": hide(it.description)}) for it in verdict.risks
        ]
        words = {"reasoning": hide(verdict.reasoning), "risks": tuple(risks)}
        return hidden, verdict.model_copy(update=words)

    def in_words(self, logged: LoggedEvent, words: str | None) -> str | None:
        """Those that came with this event."""
        if not (words and self.any_are_set):
            return words
        hidden: str = words
        if logged.action_id and (action := self.store.load(Action, logged.action_id)):
            hidden = self.hiding_for(action)(hidden)
        if isinstance(it := logged.event, Refused) and (columns := self.of(it.resource or "")):
            kept = read_if_kept(self.store.journal, it.detail) or {}
            request = kept.get("request")
            params = request.get("params") or request if isinstance(request, dict) else None
            values = columns.given_in(params)
            if any(map(columns.named_in(params).names, re.findall(r"\w+", str(params)))):
                values += _QUOTED_BY_POSTGRESQL.findall(kept.get("detail", ""))
            hidden = Hiding(values)(hidden)
        return hidden

    def in_report(self, report: R) -> R:
        return report.model_copy(update={"conflicts": [*map(self.in_conflict, report.conflicts)]})

    def in_conflict(self, it: ConflictAnswer) -> ConflictAnswer:
        action = self.store.load(Action, it.action_id) if self.any_are_set else None
        if not (action and it.collection and (columns := self._columns_of(action))):
            return it
        states, collection = (it.before, it.after, it.now), it.collection
        cells = (cell for state in states for cell in (state or {}).items())
        values = [value for name, value in cells if columns.has(collection, name)]
        shown = dict(
            zip(("before", "after", "now"), columns.in_states(collection, states), strict=True)
        )
        words = {"reason": Hiding(values)(it.reason), "key": it.key and key_without(it.key, values)}
        return it.model_copy(update=shown | words)

    def _columns_of(self, action: Action) -> SecretColumns:
        if not ((columns := self.of(action.proposed.resource)) and action.preview):
            return columns
        details = read_if_kept(self.store.journal, action.preview.details) or {}
        return columns.copied_from(details.get("reads", ()))
