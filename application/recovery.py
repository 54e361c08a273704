"""What the ledger does without being asked: at start-up, and then on a timer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ..domain.action import IN_FLIGHT
from ..domain.errors import LedgerError, StoreUnavailable
from .execution import Execution
from .rollback import Rollback
from .sequels import Sequels
from .services import Services
from .settling import Settling
from .store_port import ActionFilter, Outrun, Window

log = logging.getLogger(__name__)

KEYS_REMEMBERED = timedelta(days=7)


class Recovery:
    def __init__(
        self,
        services: Services,
        execution: Execution,
        settling: Settling,
        rollback: Rollback,
        sequels: Sequels,
    ) -> None:
        self._services, self._views = services, services.store.views
        self._execution, self._settling, self._rollback = execution, settling, rollback
        self._sequels = sequels

    def settle(self) -> None:
        """Bring the record up to date. It changes no guarded data."""
        for _, action_id in self._views.actions(ActionFilter(statuses=IN_FLIGHT), Window()):
            with left_for_later(f"Action {action_id}"):
                self._settling.settle(action_id)
        for action_id in self._views.due_actions(self._services.now()):
            action = self._services.action(action_id)
            if action.expire_if_due(self._services.stamp()):
                with left_for_later(f"Action {action_id}"):
                    self._services.store.save(action)

    def catch_up(self) -> None:
        """Also finish interrupted rollbacks, and execute the approved actions that are due."""
        self.settle()
        for run_id in self._views.runs_rolling_back():
            with left_for_later(f"The rollback of {run_id}"):
                self._rollback.resume(run_id)
        for action_id in self._views.due_actions(self._services.now()):
            action, now = self._services.action(action_id), self._services.now()
            if action.runs_at_once(now) and action.approval and now < action.approval.expires_at:
                with left_for_later(f"Action {action_id}"):
                    self._execution.run_unasked(action)
            elif action.owes_sequel:
                with left_for_later(f"The sequel of {action_id}"):
                    self._sequels.propose_for(action)
        self._services.store.requests.forget_before(self._services.now() - KEYS_REMEMBERED)


@contextmanager
def left_for_later(what: str) -> Iterator[None]:
    """One stuck item must not hold up the others. The next round comes back to it."""
    try:
        yield
    except StoreUnavailable:
        raise
    except Outrun:
        log.debug("%s was taken up by another worker.", what)
    except LedgerError as error:
        log.info("%s is left for later: %s", what, error.code)
    except Exception:
        log.exception("%s failed, and is left for later.", what)
