"""Whether a change may go ahead. `Admission` runs under the write lock, with the claim."""

from dataclasses import dataclass
from datetime import datetime

from ...domain.action import Action
from ...domain.effect import Effect
from ...domain.errors import Forbidden, InvalidState
from ...domain.grants import TO_CHANGE
from ...domain.principal import Caller
from ...domain.routing import Hold
from ...domain.run import Run
from ..common.lookups import load_action, load_caller
from ..limits.autonomy_limits import AutonomyLimits
from ..limits.freeze_check import FreezeCheck
from ..ports.clock import Clock
from ..ports.store import Store


def require_grant_to_change(caller: Caller, resource: str, now: datetime) -> None:
    if not caller.access(resource, now).has(*TO_CHANGE):
        raise Forbidden(
            f"'{caller.name}' has no grant to change '{resource}'. An admin gives one with "
            f"`safety-ledger grant {caller.name} {resource}:read,write,delete`."
        )


class MustWait(Exception):
    """An action that needed nobody when it was checked needs a person after all."""

    def __init__(self, hold: Hold) -> None:
        super().__init__(hold.detail)
        self.hold = hold


@dataclass(frozen=True)
class Admission:
    store: Store
    clock: Clock
    freeze_check: FreezeCheck
    autonomy_limits: AutonomyLimits

    def check(self, action: Action, previewed: Effect) -> None:
        proposed = action.proposed
        self.freeze_check.require_none(proposed.resource, proposed.proposer)
        # A run's first action is claimed in the commit that opens the run.
        if run := self.store.load(Run, action.run_id):
            run.require_open()
        proposer = load_caller(self.store, proposed.proposer)
        access = proposer.access(proposed.resource, self.clock.now())
        lacking = access.shortfall(previewed) if access.has(*TO_CHANGE) else "a grant"
        if lacking:
            raise Forbidden(f"This needs {lacking}, which '{proposer.name}' no longer has.")
        if proposed.follows and load_action(self.store, proposed.follows).status != "executed":
            raise InvalidState(f"This follows action {proposed.follows}, which is not executed.")
        if hold := self.autonomy_limits.hold_for(action, proposer, run):
            raise MustWait(hold)
