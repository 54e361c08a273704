"""Every use case, wired together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import TracebackType
from typing import Self

from ..domain.rules.judge import judge
from ..domain.rules.policy import Policy
from .admission import Admission
from .assessment import Assessor
from .audit.audit import Audit
from .browsing import Browsing
from .compensation import Compensation
from .editing import Editing
from .execution import Execution
from .freezes import Freezes
from .gate import Gate
from .late_opinions import LateOpinions
from .makers.workshop import Workshop
from .model_port import Adviser
from .oversight.allowances import Allowances
from .oversight.drills import StageDrill
from .oversight.history import History
from .oversight.oversight import Oversight
from .oversight.restraint import Restraint
from .principals import Principals
from .proposals import Proposals
from .reading import Reading
from .recovery import Recovery
from .registering import Registering
from .registry import Connector, Registry
from .retention import Ages, Retention, Tiers
from .review.review import Review
from .rollback import Rollback
from .rollback_plan import Planner
from .runs import Runs
from .sequels import Sequels
from .services import Services
from .settling import Settling
from .tools.calling import Calling
from .tools.handlers import CompensationQueue, Handlers
from .tools.reporting import Reporting


@dataclass(frozen=True)
class Drivers:
    """The ports beyond the store."""

    connector: Connector
    adviser: Adviser | None
    audit: Audit
    workshop: Workshop
    ages: Ages
    tiers: Tiers
    compensations: CompensationQueue
    stage_drill: StageDrill
    review: Review


class Ledger:
    def __init__(self, services: Services, drivers: Drivers, policy: Policy) -> None:
        self.services, self.audit, self.workshop = services, drivers.audit, drivers.workshop
        self.review = drivers.review
        self.principals = Principals(services)
        self.registry = registry = Registry(services, drivers.connector)
        self.registering = Registering(services, registry, drivers.connector)
        self.reading = Reading(services, registry)
        self.freezes = freezes = Freezes(services, registry)
        self.browsing = Browsing(services)

        assessor = Assessor(services, partial(judge, policy=policy), drivers.adviser)
        history = History(services)
        admission = Admission(services, freezes, Restraint(services, history))
        execution = Execution(services, registry, assessor, admission)
        self.proposals = Proposals(services, registry, freezes, assessor, execution)
        sequels = Sequels(services, self.proposals)
        self.gate = Gate(services, execution, sequels)
        self.editing = Editing(services, registry, self.proposals, sequels, policy)
        self.opinions = LateOpinions(services, registry, assessor.second_opinion, execution)
        assessor.on_late_opinion = self.opinions.expect

        self.reporting = Reporting(services, execution)
        self.calling = Calling(self.proposals, self.reporting)
        self.handlers = Handlers(services, registry, drivers.compensations)
        self.retention = Retention(services, drivers.ages, drivers.tiers)
        self.runs = Runs(services, drivers.ages)

        compensation = Compensation(services, registry)
        settling = Settling(services, execution, compensation)
        planner = Planner(services, registry)
        self.rollback = Rollback(services, planner, compensation, settling, freezes)
        self.recovery = Recovery(services, execution, settling, self.rollback, sequels)

        allowances = Allowances(services, execution, sequels)
        self.oversight = Oversight(
            services, freezes, self.rollback, history, allowances, drivers.stage_drill
        )

        self.chores: list[Callable[[], None]] = [
            self.recovery.catch_up,
            self.opinions.ask_again,
            self.retention.age,
            *self.oversight.chores,
            *self.audit.chores,
        ]
        """What a server does on a timer. Any number of servers may run each at once."""

    def close(self) -> None:
        self.registry.close()
        self.services.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()
