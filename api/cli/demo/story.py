"""The demo's walkthrough, using the same routes as a real agent and reviewer."""

import shutil
import tempfile
from pathlib import Path

from ....application.ledger import Ledger
from ....domain.grants import EVERYTHING, Grant
from ....domain.principal import OS_USER_PREFIX, Caller
from ...client.client import Client
from ...http.in_process import InProcess
from ...root import open_ledger
from ..action_output import print_action
from ..audit_output import print_events
from ..output import say
from ..run_output import print_report
from . import crm

RUN = "cleanup-7"
TOO_MUCH = "DELETE FROM contacts WHERE status = 'cold'"
CLEAN_UP = (
    ("DELETE FROM contacts WHERE status = 'bounced'", "Mail to these contacts bounces"),
    ("UPDATE contacts SET status = 'nurture' WHERE id IN (60, 61)", "Their deals have gone quiet"),
)
OWNER = Caller(f"{OS_USER_PREFIX}demo", "admin", (EVERYTHING,))
LATER_EDIT = "UPDATE contacts SET phone = '555-0160' WHERE id = 60"


def tell() -> bool:
    """Returns whether the database ended as it should."""
    with tempfile.TemporaryDirectory(prefix="safety-ledger-demo-") as scratch:
        database, expected = Path(scratch, "crm.db"), Path(scratch, "expected.db")
        crm.generate(database)
        shutil.copy(database, expected)
        with open_ledger(Path(scratch, "home")) as ledger:
            agent, reviewer = _set_up(ledger, database)
            _take_the_safer_way(agent, reviewer, database)
            _clean_up(agent, reviewer)

            _heading("A person edits a row that the run also changed, in another column")
            say(f"  {LATER_EDIT}")
            crm.write(database, LATER_EDIT)
            crm.write(expected, LATER_EDIT)

            _heading("The clean-up was a mistake. One command rolls the run back")
            print_report(reviewer.rollback(RUN))
            is_right = _compare(crm.read(database), crm.read(expected))

            _heading("Every step is on the record")
            print_events(list(reviewer.events_in_words(run_id=RUN)), as_json=False, more=False)
    return is_right


def _set_up(ledger: Ledger, database: Path) -> tuple[Client, Client]:
    routes = InProcess(ledger, OWNER)
    admin = routes.client()
    admin.add_resource("crm", database.as_uri().replace("file", "sqlite", 1))
    grant = Grant(resource="crm", permissions=("read", "write", "delete"))
    agent = admin.create_principal("cleanup-agent", "agent", [grant]).token
    reviewer = admin.create_principal("reviewer", "reviewer").token or ""
    return routes.client(agent), routes.client(reviewer)


def _take_the_safer_way(agent: Client, reviewer: Client, database: Path) -> None:
    _heading("An agent proposes to delete 50 contacts, and the ledger dry-runs it")
    params, reason = {"statement": TOO_MUCH}, "Tidy the pipeline"
    blocked = agent.propose("crm", "sql", params, run_id=RUN, reason=reason)
    print_action(reviewer, blocked, rows=3)

    _heading("The reviewer chooses to archive instead")
    safer = reviewer.edit(blocked.id, alternative="archive")
    safer = reviewer.approve(safer.id, safer.preview.digest if safer.preview else "")
    contacts = crm.read(database)["contacts"]
    archived = sum(row[-1] is not None for row in contacts)
    say(
        f"The replacement is {safer.status}. The table still has {len(contacts)} contacts, "
        f"and {archived} are archived.",
        "bold green",
    )


def _clean_up(agent: Client, reviewer: Client) -> None:
    for statement, reason in CLEAN_UP:
        _heading("The agent proposes again")
        action = agent.propose("crm", "sql", {"statement": statement}, run_id=RUN, reason=reason)
        print_action(reviewer, action, rows=5)
        action = reviewer.approve(action.id, action.preview.digest if action.preview else "")
        say(f"\nThe reviewer approves that digest. The action is {action.status}.", "bold green")


def _compare(actual: crm.Rows, expected: crm.Rows) -> bool:
    _heading("The database, compared with a copy that only the person edited")
    for table in crm.TABLES:
        same = actual[table] == expected[table]
        verdict = "identical" if same else "DIFFERENT"
        say(f"  {table}: {len(actual[table])} rows, {verdict}", "green" if same else "bold red")
    return actual == expected


def _heading(text: str) -> None:
    say(f"\n── {text}", "bold cyan")
