"""Writes a seeded history of any length straight into a store's log and journal.

Twenty agents work on eight tables over twenty days. Most actions execute; some wait, are blocked,
overridden, rejected or undone.
"""

import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from eventsourcing.persistence import StoredEvent

from safety_ledger.api.root import open_ledger
from safety_ledger.application.actions.intent import Intent
from safety_ledger.domain.action import Action
from safety_ledger.domain.action_events import PreviewSummary, Proposed
from safety_ledger.domain.aggregate import Aggregate, Stamp
from safety_ledger.domain.effect import Batch
from safety_ledger.domain.registration import Registration
from safety_ledger.domain.run import Run
from safety_ledger.domain.verdict import Risk, Verdict
from safety_ledger.infrastructure.audit.views import SqlAuditViews
from safety_ledger.infrastructure.eventstore.mapper import EventMapper
from safety_ledger.infrastructure.journal.entries import PendingContents
from safety_ledger.infrastructure.journal.packing import PackedEffect
from safety_ledger.infrastructure.store.store import SqlStore

AGENTS, TABLES, ACTIONS_A_RUN, DAYS = 20, 8, 40, 20
HOT_KEY = "0"
"""One action in fifty changes this row of `table0`."""

_FATES = {"unattended": 55, "approved": 25, "undone": 8, "pending": 4, "blocked": 4}
_FATES |= {"rejected": 3, "overridden": 1}
_HOUR = timedelta(hours=1)
EVENTS_A_COMMIT = 2_500


def ledger_with(events: int, home: Path, keep: Path | None = None) -> Path:
    """Makes this home, views and all. With `keep`, the slow part is done only once."""
    made = keep / str(events) if keep else home
    if not (made / "whole").exists():
        shutil.rmtree(made, ignore_errors=True)
        with open_ledger(made) as ledger:
            store, crm = ledger.store, Registration("crm")
            contents = store.journal.contents(None)
            connection = contents.note({"url": "sqlite:///nowhere", "identity": "nowhere"})
            crm.add(ledger.clock.stamp(), "sqlite", connection)
            store.save(crm, contents=contents)
            write_history(store, events)
            SqlAuditViews(store).rebuild(lambda *_: None)
        (made / "whole").touch()
    return shutil.copytree(made, home) if keep else home


def write_history(store: SqlStore, events: int) -> None:
    chance, mapper = random.Random(7), EventMapper()
    start = datetime.now(UTC) - timedelta(days=DAYS)
    written, number = store.log.size(), 0
    while written < events:
        stored: list[StoredEvent] = []
        subjects: list[tuple[str, str | None]] = []
        with store.db.transaction():
            while len(stored) < EVENTS_A_COMMIT and written < events:
                at = start + timedelta(days=DAYS * written / events)
                agent, turn = f"agent{number % AGENTS}", number // AGENTS
                run_id = f"{agent}-run{turn // ACTIONS_A_RUN}"
                contents, new = store.journal.contents(run_id), list[Aggregate]()
                if turn % ACTIONS_A_RUN == 0:
                    new.append(run := Run(run_id))
                    run.open(Stamp(agent, at), agent)
                new.append(action := _action(chance, contents, agent, run_id, at, number))
                stored += [mapper.to_stored_event(e) for it in new for e in it.pending]
                subjects += [
                    (run_id, action.id if it is action else None) for it in new for _ in it.pending
                ]
                store.journal.write(contents)
                written, number = written + sum(len(it.pending) for it in new), number + 1
        store.app.recorder.insert_events(stored, subjects=subjects)


def _action(
    chance: random.Random,
    contents: PendingContents,
    agent: str,
    run_id: str,
    at: datetime,
    number: int,
) -> Action:
    [fate] = chance.choices(list(_FATES), list(_FATES.values()))
    hot = chance.random() < 0.02
    table = "table0" if hot else f"table{chance.randrange(TABLES)}"
    keys = [HOT_KEY] if hot else [str(it) for it in chance.sample(range(1, 100_000), 2)]
    changes = [(key, [key, "cold"], [key, "warm"]) for key in keys]
    effect = PackedEffect.of([Batch(table, ["id", "status"], changes)])
    statement = f"UPDATE {table} SET status = 'warm' WHERE id IN ({', '.join(keys)})"
    intent = Intent(
        operation_name="sql", params={"statement": statement}, reason="They replied", confidence=0.9
    )
    action, ledger = Action(str(UUID(int=chance.getrandbits(128), version=4))), Stamp("ledger", at)
    action.propose(
        Proposed(
            **action.envelope(Stamp(agent, at)),
            run_id=run_id,
            proposer=agent,
            by_agent=True,
            resource="crm",
            resource_generation=1,
            operation="sql",
            proposal=contents.note(intent.model_dump()),
            execute="on_approval",
        )
    )
    preview = PreviewSummary(
        digest=f"{chance.getrandbits(256):064x}",
        reversibility="exact",
        changes=effect.counts,
        effect=contents.effect(effect),
        details=contents.note({"pins": None, "unpinned": [], "reads": [table], "notes": []}),
    )
    verdict = _verdict(fate)
    action.validate(ledger, preview, verdict, contents.note(verdict.model_dump(mode="json")))
    person = Stamp(f"reviewer{chance.randrange(4)}", at + timedelta(seconds=chance.randrange(60)))
    if fate == "unattended":
        action.auto_approve(ledger, _HOUR)
    elif fate == "rejected":
        action.reject(person, contents.note("Not these"))
    elif fate not in ("pending", "blocked"):
        said = contents.note("Checked")
        action.approve(person, preview.digest, _HOUR, said, override=fate == "overridden")
    if action.status == "approved":
        now = ledger if fate == "unattended" else person
        action.start_execution(now, f"worker.{number}")
        action.finish_execution(now, effect.counts, preview.effect, number)
    if fate == "undone":
        action.start_compensation(person, f"worker.{number}.undo")
        action.finish_compensation(person, verified=True)
    return action


def _verdict(fate: str) -> Verdict:
    if fate == "unattended":
        return Verdict(level="approved", reasoning="No rule objects.", policy_version="1")
    blocks = fate in ("blocked", "overridden")
    risk = Risk(
        category="data_loss" if blocks else "relationship_break",
        severity="high" if blocks else "medium",
        description="They are linked to deals",
        affected_count=1,
    )
    level = "blocked" if blocks else "warning"
    return Verdict(level=level, reasoning=risk.description, policy_version="1", risks=(risk,))
