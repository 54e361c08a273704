"""A made-up company's ledger: a month of work, and a queue with something of every kind.

Everything goes through the real routes. Only the clock is faked, to give the ledger a past.
"""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ....application.ledger import Ledger
from ....application.messages.answers import ActionAnswer
from ....application.oversight.messages import Rate
from ....domain.grants import Grant
from ....domain.principal import Stage
from ...client.client import Client
from ...http.in_process import InProcess
from . import crm
from .story import OWNER, TOO_MUCH

DAYS = 30
TICKETS = """
CREATE TABLE tickets (
    id INTEGER PRIMARY KEY, subject TEXT NOT NULL, queue TEXT NOT NULL, priority TEXT NOT NULL
)
"""
SUBJECTS = ("Cannot sign in", "Wrong total on an invoice", "Export is slow", "Add a seat")
FILES = {
    "pricing.md": "# Pricing\n\nStarter: 19 a month\nTeam: 49 a month\n\nPrices exclude tax.\n",
    **{f"exports/report-{n:02}.csv": f"week,deals\n{n},{n * 3}\n" for n in range(1, 7)},
}


class Clock:
    """The real time minus `ago`."""

    def __init__(self) -> None:
        self.ago = timedelta(days=DAYS + 14)

    def __call__(self) -> datetime:
        return datetime.now(UTC) - self.ago


class Company:
    def __init__(self, ledger: Ledger, clock: Clock, folder: Path) -> None:
        self._ledger, self._clock, self._routes = ledger, clock, InProcess(ledger)
        self._admin = InProcess(ledger, OWNER).client()
        self._crm, self._next_ticket = folder / "crm.db", 1
        self._add_resources(folder)
        self.admin_token = self._admin.create_principal("you", "admin").token or ""
        self._reviewer = self._routes.client(self._admin.create_principal("ops", "reviewer").token)
        self._cleaner = self._agent("cleanup-agent", "supervised", "crm", "drive")
        self._triage = self._agent("triage-agent", "monitored", "helpdesk")
        self._biller = self._agent("billing-agent", "supervised", "crm", "payments")

    def play(self) -> None:
        self._routine()
        self._finished_runs()
        self._open_questions()
        self._clock.ago = timedelta()

    def ask_about(self, contact: int) -> None:
        change = {"table": "contacts", "ids": [contact], "set": {"phone": f"555-01{contact}"}}
        why = "The number is in their latest mail"
        self._cleaner.propose("crm", "update", change, run_id="phone-numbers", reason=why)

    def _routine(self) -> None:
        chance = random.Random(7)
        for days in range(DAYS, -1, -1):
            self._clock.ago = timedelta(days=days, hours=1)
            ids = list(range(self._next_ticket, self._next_ticket + chance.randint(14, 34)))
            self._next_ticket += len(ids)
            change = {"table": "tickets", "ids": ids, "set": {"queue": "support"}}
            run = f"triage-{self._clock():%Y-%m-%d}"
            done = self._triage.propose(
                "helpdesk", "update", change, run_id=run, reason="Sort the new tickets"
            )
            if done.status == "pending":
                self._approve(done)
            self._ledger.retention.age()
        for score in (5, 4):
            self._ledger.agents.rate(OWNER, "triage-agent", Rate(score=score))

    def _finished_runs(self) -> None:
        """One that rolls back cleanly, and one that meets a person's later edit."""
        self._clock.ago = timedelta(minutes=55)
        bounced = "DELETE FROM contacts WHERE status = 'bounced'"
        self._approve(_sql(self._cleaner, "bounced-mail", bounced, "Mail to them bounces"))
        raised = "UPDATE deals SET amount = amount * 11 / 10 WHERE contact_id IN (60, 61)"
        self._approve(_sql(self._biller, "price-rise", raised, "Apply the new price list"))
        nurture = "UPDATE contacts SET status = 'renewing' WHERE id IN (60, 61)"
        self._approve(_sql(self._biller, "price-rise", nurture, "They need new contracts"))
        crm.write(self._crm, "UPDATE deals SET amount = 64000 WHERE contact_id = 60")

    def _open_questions(self) -> None:
        self._clock.ago = timedelta(minutes=40)
        refund = {"invoice": "INV-2041", "amount": 490}
        call = self._biller.propose("payments", "refund", refund, run_id="refunds")
        self._biller.claim(self._approve(call).id)
        self._biller.report(call.id, "unknown", detail="The provider did not answer in 30 seconds.")
        tasks = _sql(self._cleaner, "old-tasks", "DELETE FROM tasks", "Start the quarter afresh")
        self._reviewer.reject(tasks.id, "Two of these are due next week.")
        later = datetime.now(UTC) + timedelta(hours=6)
        exports = {"glob": "exports/report-0[1-3].csv"}
        self._approve(
            self._cleaner.propose("drive", "delete", exports, run_id="drive", not_before=later)
        )

        self._clock.ago = timedelta(minutes=26)
        urgent = {"statement": "UPDATE tickets SET priority = 'urgent' WHERE id <= 240"}
        why = "These have been open for more than a week"
        self._triage.propose("helpdesk", "sql", urgent, run_id="escalation", reason=why)
        text = FILES["pricing.md"].replace("Team: 49", "Team: 59")
        prices, why = {"path": "pricing.md", "content": text}, "Match the new price list"
        self._cleaner.propose("drive", "write", prices, run_id="drive", reason=why)

        self._clock.ago = timedelta(minutes=12)
        for contact in (62, 63, 64):
            self.ask_about(contact)
        self._clock.ago = timedelta(minutes=3)
        self._ledger.retention.age()
        _sql(self._cleaner, "cleanup-7", TOO_MUCH, "Tidy the pipeline before the quarter ends")

    def _add_resources(self, folder: Path) -> None:
        crm.generate(self._crm)
        helpdesk, drive = folder / "helpdesk.db", folder / "drive"
        crm.write(helpdesk, TICKETS)
        rows = (f"({id}, '{SUBJECTS[id % 4]}', 'new', 'normal')" for id in range(1, 1_101))
        crm.write(helpdesk, f"INSERT INTO tickets VALUES {', '.join(rows)}")
        for name, text in FILES.items():
            (drive / name).parent.mkdir(parents=True, exist_ok=True)
            (drive / name).write_text(text)
        for name, file in (("crm", self._crm), ("helpdesk", helpdesk)):
            self._admin.add_resource(name, file.as_uri().replace("file", "sqlite", 1))
        self._admin.add_resource("drive", drive.as_uri())
        self._admin.add_resource("payments", "caller://")

    def _agent(self, name: str, stage: Stage, *resources: str) -> Client:
        grants = [Grant(resource=it, permissions=("read", "write", "delete")) for it in resources]
        return self._routes.client(
            self._admin.create_principal(name, "agent", grants, stage=stage).token
        )

    def _approve(self, action: ActionAnswer) -> ActionAnswer:
        return self._reviewer.approve(action.id, action.preview.digest if action.preview else "")


def _sql(agent: Client, run_id: str, statement: str, reason: str) -> ActionAnswer:
    params = {"statement": statement}
    return agent.propose("crm", "sql", params, run_id=run_id, reason=reason, confidence=0.9)
