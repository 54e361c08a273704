"""Users' own rules: `[[checker.rules]]` in the settings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..effect import ChangeKind, Effect, kind_of
from ..verdict import strictest
from .case import Case
from .concern import Concern, amount


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Glob = Annotated[str, Field(min_length=1)]
Globs = Annotated[tuple[Glob, ...], BeforeValidator(_listed), Field(min_length=1)]
Kinds = Annotated[tuple[ChangeKind, ...], BeforeValidator(_listed), Field(min_length=1)]

Group = tuple[ChangeKind, str, tuple[str, ...], int]
"""Changes that are alike: their kind, their collection, their places, and how many they are."""


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=200)
    resource: Globs | None = None
    principal: Globs | None = None
    collections: Globs | None = None
    """Tables, paths, mail folders or tool names, as in a grant's scope."""
    changes: Kinds = ("inserted", "updated", "deleted")
    min_count: int = Field(default=1, ge=1, strict=True)
    max_count: int | None = Field(default=None, ge=1, strict=True)

    level: Literal["warning", "requires_review", "blocked"] | None = None
    approvers: int = Field(default=1, ge=1, le=10, strict=True)
    scratch: bool = Field(default=False, strict=True)
    reason: str | None = Field(default=None, max_length=2_000)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        tightens = self.level is not None or self.approvers > 1
        if self.max_count is not None and self.max_count < self.min_count:
            fault = "can never match, since max_count is below min_count"
        elif self.scratch and tightens:
            fault = "marks scratch data and also sets a level or approvers; make it two rules"
        elif self.scratch and not (self.resource or self.collections):
            fault = "would make everything scratch data; give it a resource or collections"
        elif not (self.scratch or tightens):
            fault = "does nothing; give it a level, approvers = 2 or scratch = true"
        else:
            return self
        raise ValueError(f"the rule '{self.name}' {fault}")

    def is_about(self, case: Case) -> bool:
        return self._fits(self.resource, case.resource) and self._fits(
            self.principal, case.proposer.name
        )

    def covers(self, group: Group) -> bool:
        kind, collection, places, _ = group
        if kind not in self.changes:
            return False
        if self.scratch:  # A move out of a scratch folder is not scratch work.
            return all(self._fits(self.collections, place) for place in places)
        return any(self._fits(self.collections, name) for name in (collection, *places))

    def accepts(self, count: int) -> bool:
        return self.min_count <= count <= (self.max_count or count)

    def _fits(self, globs: tuple[str, ...] | None, name: str) -> bool:
        # A slip in letter case should leave a rule stricter than was meant, and never looser.
        return globs is None or bool(_pattern(globs, not self.scratch).match(_composed(name)))


def own_concerns(case: Case, effect: Effect, rules: Sequence[Rule]) -> tuple[list[Concern], bool]:
    """What the rules that match have to say, and whether every change is to scratch data."""
    rules = [rule for rule in rules if rule.is_about(case)]
    if not rules:
        return [], False
    counts = Counter[int]()
    covered_by: set[frozenset[int]] = set()
    for group in _groups(effect, by_place=any(rule.collections for rule in rules)):
        covering = frozenset(at for at, rule in enumerate(rules) if rule.covers(group))
        covered_by.add(covering)
        for at in covering:
            counts[at] += group[3]
    matched = {at: rule for at, rule in enumerate(rules) if rule.accepts(counts[at])}
    scratch = {at for at, rule in matched.items() if rule.scratch}
    all_scratch = bool(scratch) and all(covering & scratch for covering in covered_by)
    concerns = [
        _concern(rule, counts[at])
        for at, rule in matched.items()
        if all_scratch or not rule.scratch
    ]
    return concerns, all_scratch


def _concern(rule: Rule, count: int) -> Concern:
    if rule.scratch:
        return Concern("approved", f"The rule '{rule.name}' marks this as scratch data.")
    words = f"The rule '{rule.name}' matches {amount(count, 'change')}"
    if rule.approvers > 1:
        words += f" and asks for {rule.approvers} approvers"
    words += f": {rule.reason.rstrip('.')}." if rule.reason else "."
    level = strictest(
        [rule.level or "approved", "requires_review" if rule.approvers > 1 else "approved"]
    )
    ruled_out: tuple[str, ...] = ()
    if level == "blocked" and rule.min_count == 1:
        ruled_out = "only_safe", "soft_delete", *(["archive"] * ("updated" in rule.changes))
    return Concern(
        level,
        words,
        approvers=rule.approvers,
        breaks_rule=level == "blocked",
        grounds=(f"rule {rule.name}",),
        rules_out=ruled_out,
    )


def _groups(effect: Effect, *, by_place: bool) -> Iterator[Group]:
    """An overwrite counts as a delete, and what is destroyed counts where it was."""
    for count in effect.counts:
        name, batches = count.collection, effect.batches(count.collection)
        first = next(batches, None) if by_place else None
        if first is None or first.scope_column is None:
            kinds: dict[ChangeKind, int] = {
                "inserted": count.inserted,
                "updated": count.updated - count.overwritten,
                "deleted": count.destroyed,
            }
            yield from ((kind, name, (name,), n) for kind, n in kinds.items() if n)
            continue
        for batch in chain([first], batches):
            at = batch.columns.index(batch.scope_column or first.scope_column)
            for change in batch.changes:
                kind = kind_of(change)
                if kind == "updated" and batch.destructive:
                    kind = "deleted"
                images = change[1:2] if kind == "deleted" else change[1:]
                yield kind, name, tuple(str(image[at]) for image in images if image), 1


@lru_cache(maxsize=1_024)
def _pattern(globs: tuple[str, ...], any_case: bool) -> re.Pattern[str]:
    either = "|".join(translate(_composed(glob)) for glob in globs)
    return re.compile(either, re.IGNORECASE if any_case else 0)


def _composed(name: str) -> str:
    """An accent is one character or two, depending on what wrote the name."""
    return unicodedata.normalize("NFC", name)
