"""Puts the databases, and then the ledger, back to a backup, and kills servers in what follows.

Each public method yields what it finds wrong.
"""

import logging
from itertools import count

from . import backups
from .model import checks
from .steps import UNDOING

log = logging.getLogger(__name__)


class Restores:
    def __init__(self, stage):
        self._stage, self._chance, self._numbers = stage, stage.chance("restores"), count()
        self._agent, self._admin = stage.caller("alone-1"), stage.caller("admin")

    def of_the_databases(self):
        log.info("Restoring the databases.")
        for db in self._stage.databases():
            first, file = db.dump(), self._stage.folder / f"{db.name}.backup"
            undone = self._approved(db)
            self._execute(undone)
            after_one = db.dump()
            backups.back_up_database(self._stage, db, file)
            # Someone does the same by hand, so that only its marker shows that the action is lost.
            lost = self._approved(db)
            self._execute(lost)
            yield from self._roll_back(db, undone, "rolled_back")
            backups.restore_database(self._stage, db, file)
            db.oracle.write(lost["params"]["statement"])
            yield from self._roll_back(db, lost, "conflict", leaves=db.dump())
            db.oracle.write(lost["params"]["statement"].replace("+", "-"))
            yield from checks.same_dumps({db.name: after_one}, {db.name: db.dump()})
            self._kill_in_the_next_undo(db)
            yield from self._roll_back(db, undone, "rolled_back", leaves=first)

    def of_the_ledger(self):
        log.info("Restoring the ledger.")
        folder, cases = self._stage.folder / "ledger.backup", []
        for db in self._stage.databases():
            cases.append((db, db.dump(), undone := self._approved(db), self._approved(db)))
            self._execute(undone)
        backups.back_up_ledger(self._stage, folder)
        for db, _, undone, waiting in cases:
            self._execute(waiting)
            yield from self._roll_back(db, undone, "rolled_back")
        backups.restore_ledger(self._stage, folder)
        for db, first, undone, waiting in cases:
            now = db.dump()
            self._stage.fleet.arm([f"execution: claimed ({db.name})"])
            if (status := self._execute(waiting)) != "executed":
                yield f"Action {waiting['id']} had run, and the restored ledger leaves it {status}."
            if db.dump() != now:
                yield f"Action {waiting['id']} had run, and the restored ledger ran it again."
            self._kill_in_the_next_undo(db)
            yield from self._roll_back(db, undone, "rolled_back", leaves=now)
            yield from self._roll_back(db, waiting, "rolled_back", leaves=first)
        self._stage.fleet.arm(())
        if not (verified := self._admin.post("/v1/audit/verify")).get("ok"):
            yield f"The restored ledger's own check says: {verified!s:.600}"

    def _approved(self, db):
        """An action that waits to be executed, with a run and an account of its own."""
        number = next(self._numbers)
        action = self._agent.propose(db.addition(number, 7), f"restored-{number}", "manual")
        if action["status"] == "pending":
            digest = action["preview"]["digest"]
            self._admin.post(f"/v1/actions/{action['id']}/approve", digest=digest)
        return action

    def _execute(self, action):
        """Returns the status that it comes to rest in."""
        path = f"/v1/actions/{action['id']}"
        for _ in self._stage.patience.tries(0.1):
            self._admin.post(f"{path}/execute")
            if (status := self._admin.get(path)["status"]) not in ("approved", "executing"):
                break
        return status

    def _kill_in_the_next_undo(self, db):
        self._stage.fleet.arm([f"compensation: {self._chance.choice(UNDOING)} ({db.name})"])

    def _roll_back(self, db, action, expected, leaves=None):
        for _ in self._stage.patience.tries(0.1):  # It is turned away while recovery has the run.
            if "code" not in (report := self._admin.post(f"/v1/runs/{action['run_id']}/rollback")):
                break
        if report["status"] != expected:
            yield f"{action['run_id']} on {db.name} is not {expected}: {report!s:.600}"
        if leaves:
            yield from checks.same_dumps({db.name: leaves}, {db.name: db.dump()})
