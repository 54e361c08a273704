"""The composition root: the one place where use cases meet their drivers."""

from functools import partial
from pathlib import Path

from pydantic import BaseModel

from ..application.ledger import Drivers, Ledger
from ..application.makers.chores import maker_chores
from ..application.services import Clock, Services, utc_now
from ..domain.aggregate import Event
from ..domain.oversight.drill import Observed
from ..domain.oversight.settings import Table
from ..infrastructure.audit.opening import open_audit
from ..infrastructure.environment import Environment, made_private
from ..infrastructure.gemini.adviser import adviser_from
from ..infrastructure.gemini.settings import GeminiSettings
from ..infrastructure.journal.tiers import JournalTiers
from ..infrastructure.makers.opening import open_workshop
from ..infrastructure.notifications.opening import notification_chores
from ..infrastructure.oversight.figures import SqlFigures
from ..infrastructure.resources.connector import EntryPointConnector
from ..infrastructure.resources.tools.call_log import SqlCallLog
from ..infrastructure.review.opening import open_review
from ..infrastructure.settings import Settings, read_settings
from ..infrastructure.store.opening import open_store
from ..infrastructure.store.views.ageing import SqlAges
from ..infrastructure.store.views.compensation_queue import SqlCompensationQueue


def _build(model: type[BaseModel]) -> None:
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build(subclass)


# The client imports these and never uses them, so they put off building their validators.
for _deferred in (Event, Table):
    _build(_deferred)


def open_ledger(
    home: Path | str | None = None, store_url: str | None = None, *, clock: Clock = utc_now
) -> Ledger:
    """The ledger in this home. Without one, the environment says where it is."""
    if home is None:
        environment = Environment()
        home = environment.home
        if store_url is None and environment.store:
            store_url = environment.store.get_secret_value()
    home = made_private(Path(home))
    return _wire(home, store_url, read_settings(home), clock)


def _wire(home: Path, store_url: str | None, settings: Settings, clock: Clock = utc_now) -> Ledger:
    store = open_store(home, store_url, settings.recovery.archive_folder)
    archive, vault = store.journal.archive, store.journal.vault
    figures = SqlFigures(store.db, store.memory)
    services = Services(
        store, settings.limits, settings.recovery, settings.oversight, figures, clock
    )
    drivers = Drivers(
        connector=EntryPointConnector(home, store_url, settings, vault, SqlCallLog(store.db)),
        adviser=adviser_from(settings.gemini),
        audit=open_audit(services, store, home, settings.audit),
        workshop=open_workshop(store, home, settings.makers, settings.gemini),
        ages=SqlAges(store.db),
        tiers=JournalTiers(store.db, store.journal, vault, archive),
        compensations=SqlCompensationQueue(store.db),
        stage_drill=partial(_stage_drill, settings),
        review=open_review(services, store),
    )
    policy = settings.checker.alongside(settings.resources, settings.limits.recent_days)
    ledger = Ledger(services, drivers, policy)
    ledger.chores += maker_chores(ledger)
    ledger.chores += notification_chores(ledger, store, settings.notifications)
    return ledger


def _stage_drill(real: Settings) -> Observed:
    """The scratch ledger has the real one's oversight, and no model, archive or notifications."""
    from .drill import stage_drill

    settings = Settings(
        limits=real.limits, oversight=real.oversight, gemini=GeminiSettings(second_opinion=False)
    )
    return stage_drill(lambda home: _wire(made_private(home), None, settings))
