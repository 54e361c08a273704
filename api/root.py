"""The composition root: the one place where use cases are given their dependencies."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from ..application.access.calls import CallRecorder
from ..application.access.idempotency import Idempotency
from ..application.access.principals import Principals
from ..application.actions.admission import Admission
from ..application.actions.assess import Assessor
from ..application.actions.attempts import Attempts
from ..application.actions.bounded_approvals import BoundedApprovals
from ..application.actions.claims import Claims
from ..application.actions.decide import Decisions
from ..application.actions.deferred_deletes import DeferredDeletes
from ..application.actions.edit import Edits
from ..application.actions.execute import Execution
from ..application.actions.late_opinions import LateOpinions
from ..application.actions.propose import Proposals
from ..application.actions.queries import ActionQueries
from ..application.actions.rechecks import Rechecks
from ..application.actions.record import Recordings
from ..application.actions.release import Releases
from ..application.actions.run_once import RunOnce
from ..application.actions.run_queries import RunQueries
from ..application.actions.second_opinion import SecondOpinion
from ..application.audit.blame import Blame
from ..application.audit.erasure import Erasures
from ..application.audit.history import History
from ..application.audit.item_erasure import ItemEraser
from ..application.audit.proof import Proof
from ..application.audit.reports import Reports
from ..application.common.secrets import Secrets
from ..application.gateway.commits import Commits
from ..application.gateway.connections import Connections
from ..application.ledger import Ledger
from ..application.limits.auto_approval import AutoApproval
from ..application.limits.autonomy_limits import AutonomyLimits
from ..application.limits.baselines import Baselines
from ..application.limits.bounds import Bounds
from ..application.limits.freeze_check import FreezeCheck
from ..application.limits.rate_limits import RateLimits
from ..application.limits.shares import CallShares
from ..application.makers.agent_context import AgentContext
from ..application.makers.makers import Makers
from ..application.makers.progress import ProgressReader
from ..application.oversight.agents import Agents
from ..application.oversight.alarms import Alarms
from ..application.oversight.allowances import Allowances
from ..application.oversight.drills import Drills
from ..application.oversight.freezes import Freezes
from ..application.oversight.monitor import TriggerMonitor
from ..application.oversight.promotions import Promotions
from ..application.oversight.records import AgentRecords
from ..application.oversight.report_cards import ReportCards
from ..application.ports.clock import Clock, utc_now
from ..application.recovery.catch_up import Recovery
from ..application.recovery.recorded_runs import RecordedRuns
from ..application.recovery.retention import Retention
from ..application.resources.circuit_breakers import CircuitBreakers
from ..application.resources.queries import ResourceQueries
from ..application.resources.registration import Registrations
from ..application.resources.registry import Registry
from ..application.review.comparisons import Comparisons
from ..application.review.file_texts import FileTexts
from ..application.review.queue import Queue
from ..application.review.sessions import Sessions
from ..application.review.single_sign_on import SingleSignOn
from ..application.rollback.compensate import Compensation
from ..application.rollback.handler_compensation import HandlerCompensation
from ..application.rollback.plan import Planner
from ..application.rollback.request import Rollbacks
from ..application.rollback.run_claims import RunClaims
from ..application.rollback.runner import RollbackRunner
from ..application.tools.handlers import Handlers
from ..application.tools.reporting import ToolReports
from ..domain.oversight.drill import Observed
from ..domain.secret_columns import SecretColumns
from ..infrastructure.audit.exporter import SqlExporter
from ..infrastructure.audit.signer import SqlLogSigner
from ..infrastructure.audit.views import SqlAuditViews
from ..infrastructure.erasure.redaction import JournalRedaction
from ..infrastructure.gemini.adviser import adviser_from
from ..infrastructure.journal.tiers import JournalTiers
from ..infrastructure.makers.factory import maker_ports
from ..infrastructure.projections.followers.items import forget_items_of_run
from ..infrastructure.projections.views.ageing import SqlAges
from ..infrastructure.projections.views.compensation_queue import SqlCompensationQueue
from ..infrastructure.projections.views.oversight_queries import SqlOversightViews
from ..infrastructure.projections.views.queue import SqlQueue
from ..infrastructure.resources.connector import EntryPointConnector
from ..infrastructure.resources.tools.call_log import SqlCallLog
from ..infrastructure.settings.console import OidcSettings
from ..infrastructure.settings.environment import Environment, made_private
from ..infrastructure.settings.file import Settings, read_settings
from ..infrastructure.settings.gemini import GeminiSettings
from ..infrastructure.settings.notifications import NotificationSettings
from ..infrastructure.store.factory import open_store
from ..infrastructure.store.sessions import SqlSessions
from ..infrastructure.store.store import SqlStore


def open_ledger(
    home: Path | str | None = None,
    store_url: str | None = None,
    *,
    clock: Callable[[], datetime] = utc_now,
    served_at: str | None = None,
) -> Ledger:
    """The ledger in this home. Without one, the environment says where it is.

    Notices link to `served_at`, unless the settings say where the console is.
    """
    if home is None:
        environment = Environment()
        home = environment.home
        if store_url is None and environment.store:
            store_url = environment.store.get_secret_value()
    home = made_private(Path(home))
    return _build(home, store_url, read_settings(home), Clock(clock), served_at)


def _build(
    home: Path,
    store_url: str | None,
    settings: Settings,
    clock: Clock,
    served_at: str | None = None,
) -> Ledger:
    """Each object is made after all that it needs, so this also shows the order of dependency."""
    limits, periods, oversight = settings.limits, settings.recovery, settings.oversight
    policy = settings.checker.versioned_with(settings.resources, limits.recent_days)

    gateway, notifications = settings.gateway.with_paths_from(home), settings.notifications
    has_url = "console_url" in notifications.model_fields_set
    console_url = notifications.console_url if has_url else None
    if served_at and not has_url:
        notifications = notifications.model_copy(update={"console_url": served_at})

    store = open_store(home, store_url, periods.archive_folder)
    db, journal = store.db, store.journal
    views, audit_views, ages = SqlOversightViews(db, store.cache), SqlAuditViews(store), SqlAges(db)
    tiers = JournalTiers(db, journal, partial(forget_items_of_run, db))
    signer = SqlLogSigner(store, home, settings.audit)
    connector = EntryPointConnector(home, store_url, settings, journal.vault, SqlCallLog(db))
    registry = Registry(store, connector)
    marked = {name: SecretColumns(it.secret_columns) for name, it in settings.resources.items()}
    secrets = Secrets(store, marked)

    # Rollback comes first, since a trigger can start one after any call.
    freeze_check = FreezeCheck(store, clock)
    claims = Claims(store, clock, limits, registry)
    run_claims = RunClaims(store, clock, limits)
    planner = Planner(store, registry)
    compensation = Compensation(store, clock, registry, claims)
    by_handlers = HandlerCompensation(store, clock, limits)
    runner = RollbackRunner(
        store, clock, periods, freeze_check, claims, run_claims, planner, compensation, by_handlers
    )

    baselines = Baselines(oversight, views)
    records = AgentRecords(store, clock, oversight, views)
    promotions = Promotions(store, clock, oversight, records)
    alarms = Alarms(store, clock, views, runner)
    monitor = TriggerMonitor(store, clock, oversight, views, baselines, alarms, promotions)
    rate_limits = RateLimits(clock, oversight, views)
    calls = CallRecorder(store, clock, rate_limits, monitor)

    breakers = CircuitBreakers(store, clock, oversight.breaker, views)
    bounds = Bounds(store, clock, views)
    auto_approval = AutoApproval(store, clock, limits, views, bounds)
    second_opinion = SecondOpinion(adviser_from(settings.gemini), secrets)
    late_opinions = LateOpinions(store, clock, registry, second_opinion, auto_approval)
    assessor = Assessor(clock, policy, breakers, second_opinion, auto_approval)
    autonomy_limits = AutonomyLimits(clock, oversight, views, baselines, bounds)
    admission = Admission(store, clock, freeze_check, autonomy_limits)
    attempts = Attempts(store, clock, breakers, admission, claims)
    run_once = RunOnce(store, clock, policy, breakers, assessor, attempts)
    execution = Execution(
        store, clock, registry, attempts, assessor, run_once, late_opinions, monitor
    )
    proposals = Proposals(
        store, clock, calls, registry, freeze_check, rate_limits, assessor, run_once, execution
    )
    deletes = DeferredDeletes(store, clock, calls, proposals)
    rechecks = Rechecks(store, clock, registry, freeze_check, assessor, execution)
    releases = Releases(store, clock, execution, deletes, monitor)
    bounded = BoundedApprovals(store, clock, calls, bounds, auto_approval, releases)

    principals = Principals(store, clock, calls, has_provider=settings.console.oidc is not None)
    sessions = Sessions(clock, SqlSessions(db), principals)
    resources = ResourceQueries(store, clock, calls, registry, breakers, secrets)
    connections = Connections(store, clock, calls, principals, registry, freeze_check, resources)
    actions = ActionQueries(store, clock, secrets)
    freezes = Freezes(store, clock, limits, calls, registry, freeze_check, claims)
    recordings = Recordings(store, clock, calls, registry, freeze_check, assessor)
    recovery = Recovery(store, clock, claims, execution, runner, deletes, late_opinions, recordings)
    retention = Retention(store, clock, periods, calls, ages, tiers)
    recorded_runs = RecordedRuns(store, clock, settings.recording, recordings, retention)
    proof = Proof(clock, audit_views, signer, timedelta(seconds=settings.audit.checkpoint_seconds))
    blame, redaction_of = (
        Blame(store, audit_views, secrets),
        partial(JournalRedaction, store, tiers, secrets.in_words),
    )
    ports = maker_ports(store, home, settings.makers, settings.gemini)
    context_for = partial(AgentContext, clock, ports, registry, resources, freeze_check, proposals)
    makers = Makers(store, clock, calls, ports, context_for, ProgressReader(store, actions))

    return Ledger(
        store=store,
        clock=clock,
        limits=limits,
        periods=periods,
        gateway_settings=gateway,
        console_url=console_url,
        shares=CallShares(limits),
        principals=principals,
        idempotency=Idempotency(store, clock, limits),
        registry=registry,
        registrations=Registrations(store, clock, calls, registry, connector, breakers),
        resources=resources,
        breakers=breakers,
        proposals=proposals,
        decisions=Decisions(store, clock, limits, calls, execution, claims, deletes, bounded),
        bounds=bounded,
        edits=Edits(store, clock, policy, calls, registry, proposals, deletes, rechecks),
        recordings=recordings,
        actions=actions,
        runs=RunQueries(store, periods, ages, settings.recording),
        tool_reports=ToolReports(store, clock, calls, execution),
        handlers=Handlers(store, clock, calls, registry, SqlCompensationQueue(db)),
        connections=connections,
        commits=Commits(store, clock, gateway, calls, connections, proposals, execution),
        rollbacks=Rollbacks(store, clock, calls, rate_limits, runner, recordings, secrets),
        recovery=recovery,
        retention=retention,
        recorded_runs=recorded_runs,
        freezes=freezes,
        agents=Agents(store, clock, calls, freezes, records, promotions),
        allowances=Allowances(store, clock, limits, calls, views, auto_approval, releases),
        alarms=alarms,
        report_cards=ReportCards(
            store, clock, oversight, views, freezes, baselines, records, alarms
        ),
        drills=Drills(store, clock, oversight, calls, views, partial(_stage_drill, settings)),
        blame=blame,
        history=History(store, audit_views, secrets),
        reports=Reports(store, clock, calls, audit_views, SqlExporter(store, signer), secrets),
        proof=proof,
        erasures=Erasures(store, clock, calls, audit_views, tiers),
        item_eraser=ItemEraser(
            store,
            clock,
            calls,
            audit_views,
            blame,
            registry,
            claims,
            recordings,
            tiers,
            redaction_of,
        ),
        sessions=sessions,
        single_sign_on=_single_sign_on(store, clock, calls, sessions, settings.console.oidc),
        queue=Queue(store, SqlQueue(db), actions),
        comparisons=Comparisons(store, secrets),
        file_texts=FileTexts(journal.vault, resources),
        makers=makers,
        periodic_jobs=[
            recovery.catch_up,
            recovery.ask_lost_opinions_again,
            retention.age,
            recorded_runs.expire,
            alarms.respond,
            promotions.promote_all_due,
            audit_views.follow,
            proof.checkpoint_if_due,
            makers.advance_plans,
            makers.advance_coordinations,
            *_notification_jobs(store, clock, notifications),
        ],
    )


def _single_sign_on(
    store: SqlStore, clock: Clock, calls: CallRecorder, sessions: Sessions, it: OidcSettings | None
) -> SingleSignOn | None:
    if it is None:
        return None
    from ..infrastructure.oidc import OidcProvider  # Slow to import.

    provider, lasts = OidcProvider(it), timedelta(hours=it.session_hours)
    groups = {name: group.entitlement(name) for name, group in it.groups.items()}
    return SingleSignOn(store, clock, calls, sessions, provider, it.label, lasts, groups, it.people)


def _notification_jobs(
    store: SqlStore, clock: Clock, settings: NotificationSettings
) -> list[Callable[[], None]]:
    """One for each destination, so that a dead one holds up no other."""
    if not settings.to:
        return []
    from ..infrastructure.notifications.notifier import Notifier  # Slow to import.

    return [Notifier(store, clock, settings, name).deliver for name in settings.to]


def _stage_drill(real: Settings) -> Observed:
    """The scratch ledger has the real one's oversight, and no model, archive or notifications."""
    from .drill import stage_drill

    settings = Settings(
        limits=real.limits, oversight=real.oversight, gemini=GeminiSettings(second_opinion=False)
    )
    return stage_drill(lambda home: _build(made_private(home), None, settings, Clock()))
