"""What executing and undoing have in common: a claim that can lapse, or end in doubt."""

from datetime import timedelta

from ..domain.action import Action
from ..domain.errors import ResourceUnavailable
from .resource_port import InDoubt, Marker, Resource, Unknowable
from .services import Services


def is_abandoned(services: Services, action: Action) -> bool:
    """Whether its claim has lapsed. A marker fences the attempt, so erring here is safe."""
    if action.claim is None:
        return False
    if services.now() >= action.claim.timestamp + timedelta(minutes=services.limits.claim_minutes):
        return True
    by_a_worker = action.proposed.executor == "ledger"
    return by_a_worker and not services.store.leases.is_live(action.claim.attempt)


def marker_of(resource: Resource, action: Action, attempt: str) -> Marker | None:
    """What became of the attempt. Raises `Unknowable` if nobody ever will know.

    Other errors carry the action. A proposer who thought that there was none would propose again.
    """
    try:
        return resource.outcome(attempt)
    except InDoubt as doubt:
        raise ResourceUnavailable(
            f"The outcome is not known yet. {doubt} Recovery will settle it.",
            retry_after=5,
            action=action,
        ) from doubt
    except ResourceUnavailable as error:
        error.action = action
        raise


def lose_track(services: Services, action: Action, why: Unknowable) -> Action:
    contents = services.store.journal.contents(action.run_id)
    detail = f"{why} Look at the other system, and then run `safety-ledger settle {action.id}`."
    action.lose_track(services.stamp(), contents.note(detail))
    services.store.save(action, contents=contents)
    return action
