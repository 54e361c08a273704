"""Safer things to do instead. Each is a real operation, which an edit takes by its name."""

from collections.abc import Sequence
from itertools import islice

from ..verdict import Alternative
from .case import Case, NoPreview
from .concern import Concern, amount, some_of
from .policy import Policy

MAX_LISTED = 10_000
"""The most keys in an alternative. `only_safe` needs them all, so it stops at this many targets."""


def alternatives_to(
    case: Case, concerns: Sequence[Concern], policy: Policy, *, deletes: bool
) -> tuple[Alternative, ...]:
    facts, is_blocked = case.facts, any(it.level == "blocked" for it in concerns)
    safe, count = _safe(facts.targets, concerns), facts.target_count
    them = some_of(count, facts.noun)
    offers: dict[str, str] = {}
    if facts.gentler == "delete_rows":
        offers["delete_rows"] = "Use DELETE, which can be previewed and undone"
    if facts.gentler == "rename":
        offers["rename"] = "Rename it now, which loses nothing, and drop it once nobody misses it"
    if facts.gentler == "archive":
        offers["archive"] = f"Archive {them} instead, which keeps every record and link"
    if facts.can_narrow and 0 < len(safe) < count <= MAX_LISTED:
        offers["only_safe"] = (
            f"{'Delete' if deletes else 'Change'} only {some_of(len(safe), facts.noun)} with none "
            f"of these risks, and leave out the other {count - len(safe):,}"
        )
    if facts.gentler == "archive" and not isinstance(case.effect, NoPreview):
        wait = amount(policy.recovery_days, "day")
        condition = "if an admin lets that through" if is_blocked else "unless cancelled"
        offers["soft_delete"] = f"Archive {them} now, and delete after {wait} {condition}"
    if not is_blocked:
        wait = amount(policy.delay_hours, "hour")
        offers["schedule"] = f"Once approved, run it in {wait} unless cancelled"
    ruled_out = {name for concern in concerns for name in concern.rules_out}
    return tuple(
        Alternative(action=action, description=words, safe_entity_ids=safe)
        for action, words in offers.items()
        if action not in ruled_out
    )


def _safe(targets: Sequence[str], concerns: Sequence[Concern]) -> tuple[str, ...]:
    at_risk: set[str] = set()
    for concern in concerns:
        if concern.risk:
            if concern.keys is None:
                return ()
            at_risk |= concern.keys
    return tuple(islice((key for key in targets if key not in at_risk), MAX_LISTED))
