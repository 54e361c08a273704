"""After the storm: lets the ledger come to rest, checks it, rolls all back, and checks again.

The servers are those that the storm left, so whatever they hold in memory is checked as well.
"""

import logging
from collections import Counter, defaultdict
from itertools import groupby, islice

from .caller import Unanswered
from .migrations import copy_the_store, migrate_the_store
from .model import checks
from .model.history import lives_in, unfinished
from .model.stored import Journal, Lost
from .plan import PARTS
from .restores import Restores

log = logging.getLogger(__name__)

CHECKS = {
    "answers": "Every call is answered in the end, none with a 500, and no server ends by itself",
    "recovery": "Every claim is settled and every rollback ends, with nobody asking",
    "acknowledged": "Every acknowledged event is in the log",
    "once": "Every effect happened once, or not at all, as the log says",
    "undo data": "Every executed action has its undo data",
    "views": "The views equal a rebuild, and both servers give the log's statuses",
    "reports": "No run that was reported rolled back has an action standing",
    "first state": "Rolling everything back gives the first state",
    "log": "The log verifies, and goes on from every checkpoint that was given out",
    "gateway": "What the gateway told a client of its commit and its keys is so",
    "partial undo": "Of an action that is partly undone, exactly what the log says is left",
    "redo": "No run that was reported redone has an action undone",
    "recorded changes": "Every call that changed the folder has an action in its session's run",
    "store copy": "A copy of the store is whole or empty, and a killed one can be finished",
    "migration": "A migration of the store is applied whole and once, or not at all",
    "database restore": "After a restore of a database, rollbacks go by what it holds",
    "ledger restore": "After a restore of the ledger, nothing is done or undone twice",
}
_PART_OF = {"database restore": "restores", "ledger restore": "restores"}
CHECKPOINTS_RECOMPUTED = 40
RUNS_AS_ONE = 50


def checks_of(plan):
    """Those that have something to check."""
    left_out = {*PARTS} - {*plan.parts} | (set() if plan.copies_the_store else {"store copy"})
    return [check for check in CHECKS if _PART_OF.get(check, check) not in left_out]


class Inquest:
    def __init__(self, stage, crowd):
        """Made before the storm, to see the first state."""
        self._stage, self._crowd, self._stored = stage, crowd, stage.stored
        self._first_states, self._first_dumps = self._each("state"), self._each("dump")
        self._admin, self._found, self.work = stage.caller("admin"), defaultdict(list), {}

    def hold(self):
        """For each check that failed, what it found."""
        self._stage.reconnect()
        try:
            if self._recovers():
                self._close_open_questions()
                self._check_at_rest()
                self._move_the_store()
                self._roll_everything_back()
                self._check_at_the_end()
                self._restore_from_backups()
        except Lost as lost:
            self._found["undo data"].append(f"A proposal cannot be read: {lost}.")
        except Unanswered as error:
            self._found["answers"].append(str(error))
        self._found["answers"] += self._stage.witness.faults + self._stage.fleet.crashes
        if found := {
            check: [*dict.fromkeys(wrong)] for check, wrong in self._found.items() if wrong
        }:
            lines = (f"{it.position} {it.topic} {it.state.decode()}\n" for it in self._events())
            (self._stage.folder / "events.log").write_text("".join(lines))
        return found

    def _recovers(self):
        for _ in self._stage.patience.tries(0.2, self._stage.plan.recovery_seconds):
            if not (left := unfinished(self._events())):
                return True
        self._found["recovery"] += left
        return False

    def _close_open_questions(self):
        """An approved action would run during the checks. Nothing is now on its way to the tool."""
        for action in list(self._admin.every("/v1/actions?status=approved")):
            self._admin.post(f"/v1/actions/{action['id']}/execute")
        self._recovers()
        for action in list(self._admin.every("/v1/actions?status=unknown&resource=tool")):
            self._crowd.settle(self._admin, action)

    def _check_at_rest(self):
        log.info("Checking the ledger at rest.")
        stage = self._stage
        events, states, journal, listings = self._undisturbed(
            lambda: (self._events(), self._each("state"), Journal(self._stored), self._listings())
        )
        lives = lives_in(events)
        tasks = {it.id: stage.witness.tasks[journal.note(it.proposal)["reason"]] for it in lives}
        standing = checks.standing(lives, tasks, stage.resources, journal)
        compared = lives, tasks, standing, self._first_states, states
        self._found["once"] += checks.once(*compared)
        self._found["partial undo"] += checks.partial_undo(*compared)
        self._found["recorded changes"] += checks.recorded(stage.witness, lives, tasks)
        keys = stage.resources["postgres"].keys() if stage.witness.keys else {}
        self._found["gateway"] += checks.gateway(stage.witness, lives, tasks, keys)
        self._found["undo data"] += checks.undo_data(lives, tasks, stage.resources, journal)
        for listed in listings:
            self._found["views"] += checks.statuses(lives, listed)
        self._undisturbed(self._compare_with_a_rebuild)
        self._count(events, lives, tasks)

    def _compare_with_a_rebuild(self):
        size = self._stored.size()
        # The second also brings the history of items up to date.
        self._admin.get("/v1/audit/events?type=run.opened&limit=1")
        self._admin.get("/v1/audit/events?key=none&limit=1")
        live = self._stored.tables()
        if "code" in (answer := self._admin.post("/v1/audit/rebuild")):
            self._found["views"].append(f"The rebuild was refused: {answer['detail']}")
        rebuilt = self._stored.tables()
        if self._stored.size() == size:
            self._found["views"] += checks.views(live, rebuilt)

    def _move_the_store(self):
        """Before everything is rolled back, which then shows that nothing was lost."""
        if self._stage.plan.copies_the_store:
            self._found["store copy"] += copy_the_store(self._stage)
        if "migration" in self._stage.plan.parts:
            self._found["migration"] += migrate_the_store(self._stage)

    def _restore_from_backups(self):
        """Last, since the ledger then loses events that it had acknowledged."""
        if "restores" in self._stage.plan.parts:
            restores = Restores(self._stage)
            self._found["database restore"] += restores.of_the_databases()
            self._found["ledger restore"] += restores.of_the_ledger()

    def _roll_everything_back(self):
        """Runs stand in each other's way, so it goes round until no more can be undone."""
        log.info("Rolling everything back.")
        before = None
        while True:
            standing = [it for it in lives_in(self._events()) if it.status == "executed"]
            if standing in ([], before):
                return
            before, in_doubt = standing, {it.run_id for it in standing if it.doubt}
            latest_first = dict.fromkeys(it.run_id for it in reversed(standing))
            for is_in_doubt, runs in groupby(latest_first, in_doubt.__contains__):
                # Many go as one, since each rollback reads all the actions after its own.
                while some := list(islice(runs, 1 if is_in_doubt else RUNS_AS_ONE)):
                    how = {"on_conflict": "skip"}
                    if is_in_doubt:  # A hook was killed, so a person says whose change it was.
                        self._admin.post("/v1/rollbacks", run_ids=some, dry_run=True)
                        how = {"resolve_all": "before"}
                    self._admin.post("/v1/rollbacks", run_ids=some, **how)

    def _check_at_the_end(self):
        witness, events = self._stage.witness, self._events()
        self._found["acknowledged"] += checks.acknowledged(witness, events)
        lives, dumps = lives_in(events), self._each("dump")
        self._found["reports"] += checks.reports(events)
        self._found["redo"] += checks.redo(events)
        self._found["first state"] += checks.first_state(lives, self._first_dumps, dumps)
        given = sorted(witness.checkpoints, reverse=True)
        spread = given[:: len(given) // CHECKPOINTS_RECOMPUTED + 1]
        self._found["log"] += checks.log(events, spread)
        verified = self._admin.post("/v1/audit/verify")
        if not verified.get("ok"):
            self._found["log"].append(f"The ledger's own check says: {verified!s:.600}")
        self.work |= {
            "events": len(events),
            "acknowledgements": len(witness.promises),
            "checkpoints recomputed": len(spread),
        }

    def _undisturbed(self, look):
        """What it sees while the log stands still. Runs go on moving to the archive for a time."""
        for _ in self._stage.patience.tries(0.1):
            size = self._stored.size()
            if not self._stored.rows("SELECT 1 FROM run_ages WHERE tier = 'journal'"):
                seen = look()
                if self._stored.size() == size:
                    return seen
        raise Unanswered("The ledger never came to rest.")

    def _listings(self):
        callers = (self._stage.caller("admin", [port]) for port in self._stage.ports)
        return [{a["id"]: a["status"] for a in it.every("/v1/actions?limit=500")} for it in callers]

    def _count(self, events, lives, tasks):
        done = [tasks[it.id] for it in lives if it.effect]
        topics = Counter(event.topic for event in events)
        self.work = {
            "actions": topics["action.proposed"],
            "executed": topics["action.executed"],
            "undone during the storm": topics["action.compensated"],
            "transactions executed": sum(
                it.operation == "transaction" and it.loses is None for it in done
            ),
            "schema changes executed": sum(it.loses is not None for it in done),
            "commits that the gateway acknowledged": sum(self._stage.witness.commits.values()),
            "recorded changes": topics["action.recorded"],
            "partial undos": topics["action.partly_compensated"],
            "redos": topics["action.redone"],
            "rollbacks": topics["run.rollback_finished"],
            "stale previews": topics["action.preview_went_stale"],
            "interrupted executions": topics["action.execution_interrupted"],
            "unknown outcomes": topics["action.outcome_unknown"],
        }

    def _events(self):
        return self._stored.events()

    def _each(self, reading):
        return {name: getattr(it, reading)() for name, it in self._stage.resources.items()}
