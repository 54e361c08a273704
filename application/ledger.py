"""Every use case that the ways in call. `api/root.py` builds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from .access.idempotency import Idempotency
from .access.principals import Principals
from .actions.bounded_approvals import BoundedApprovals
from .actions.decide import Decisions
from .actions.edit import Edits
from .actions.propose import Proposals
from .actions.queries import ActionQueries
from .actions.record import Recordings
from .actions.run_queries import RunQueries
from .audit.blame import Blame
from .audit.erasure import Erasures
from .audit.history import History
from .audit.item_erasure import ItemEraser
from .audit.proof import Proof
from .audit.reports import Reports
from .gateway.commits import Commits
from .gateway.connections import Connections
from .limits.shares import CallShares
from .makers.makers import Makers
from .oversight.agents import Agents
from .oversight.alarms import Alarms
from .oversight.allowances import Allowances
from .oversight.drills import Drills
from .oversight.freezes import Freezes
from .oversight.report_cards import ReportCards
from .ports.clock import Clock
from .ports.store import Store
from .recovery.catch_up import Recovery
from .recovery.recorded_runs import RecordedRuns
from .recovery.retention import Retention
from .resources.circuit_breakers import CircuitBreakers
from .resources.queries import ResourceQueries
from .resources.registration import Registrations
from .resources.registry import Registry
from .review.comparisons import Comparisons
from .review.file_texts import FileTexts
from .review.queue import Queue
from .review.sessions import Sessions
from .review.single_sign_on import SingleSignOn
from .rollback.request import Rollbacks
from .settings import GatewaySettings, Limits, Periods
from .tools.handlers import Handlers
from .tools.reporting import ToolReports


@dataclass(frozen=True)
class Ledger:
    store: Store
    clock: Clock
    limits: Limits
    periods: Periods
    gateway_settings: GatewaySettings
    console_url: str | None
    """Where people reach the console, if the settings say."""

    shares: CallShares
    principals: Principals
    idempotency: Idempotency
    registry: Registry
    registrations: Registrations
    resources: ResourceQueries
    breakers: CircuitBreakers

    proposals: Proposals
    decisions: Decisions
    bounds: BoundedApprovals
    edits: Edits
    recordings: Recordings
    actions: ActionQueries
    runs: RunQueries
    tool_reports: ToolReports
    handlers: Handlers

    connections: Connections
    commits: Commits

    rollbacks: Rollbacks
    recovery: Recovery
    retention: Retention
    recorded_runs: RecordedRuns

    freezes: Freezes
    agents: Agents
    allowances: Allowances
    alarms: Alarms
    report_cards: ReportCards
    drills: Drills

    blame: Blame
    history: History
    reports: Reports
    proof: Proof
    erasures: Erasures
    item_eraser: ItemEraser

    sessions: Sessions
    single_sign_on: SingleSignOn | None
    queue: Queue
    comparisons: Comparisons
    file_texts: FileTexts
    makers: Makers

    periodic_jobs: Sequence[Callable[[], None]]
    """What a server does on a timer. Any number of servers may run each at once."""

    def close(self) -> None:
        self.registry.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
