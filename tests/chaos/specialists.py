"""One more member of the crowd for each part of a campaign. Each method is one turn.

The crowd's reviewers decide on their actions and roll back their runs too.
"""

from contextlib import suppress
from functools import partial
from itertools import count

from . import coding_agent, gateway_client
from .caller import GaveUp

_PHASES = {
    "transactions": ("transaction",),
    "gateway": ("gateway", "held gateway"),
    "schema changes": ("schema",),
    "partial undo": ("partial undo",),
    "redo": ("redo",),
    "recorded changes": ("recording",),
}
"""How the names of each part's steps begin."""
SPARE_TURNS = 0.15
"""The share of its turns that a part takes while other steps are further behind."""


class Specialists:
    def __init__(self, stage):
        self._stage, self._numbers = stage, count(1)

    def members(self):
        """As the crowd's. Each is a reviewer, who has an agent at hand."""
        turns = {
            "transactions": self._transact,
            "gateway": self._commit,
            "schema changes": self._change_the_schema,
            "partial undo": self._undo_a_part,
            "redo": self._redo,
            "recorded changes": self._code,
        }
        for part in (it for it in self._stage.plan.parts if it in turns):
            agent = self._stage.caller("alone-2")
            yield specialist_in(part), partial(self._take_a_turn, part, turns[part], agent), 0.3

    def _take_a_turn(self, part, turn, agent, reviewer, chance):
        owed = [it for it in self._stage.owed_steps() if it.startswith(_PHASES[part])]
        if owed or chance.random() < SPARE_TURNS:
            turn(agent, reviewer, chance, chance.choice(owed or [""]))

    def _transact(self, agent, reviewer, chance, step):
        self._do(agent, reviewer, self._database(chance, step).transaction(chance))

    def _commit(self, _, reviewer, chance, step):
        db, has_ddl = self._stage.resources["postgres"], "schema changes" in self._stage.plan.parts
        migrates = "migration" in step if step else has_ddl and chance.random() < 0.2
        is_held = step.startswith("held") if step else chance.random() < 0.5
        task = db.tables.new_task(chance) if migrates else db.transaction(chance)
        agent = "watched" if is_held else "alone-1"

        # Otherwise it is left to the crowd, who may reject it or come too late.
        is_attended = chance.random() < 0.8

        def decide(id):
            with suppress(GaveUp):
                if is_attended:
                    _approve(reviewer, reviewer.get(f"/v1/actions/{id}"))

        seconds = 15 if is_attended else 0.5
        gateway_client.commit(self._stage, task, self._new_run(), agent, chance, seconds, decide)

    def _change_the_schema(self, agent, reviewer, chance, step):
        run = self._do(agent, reviewer, self._database(chance, step).tables.new_task(chance))
        if run and ("undo" in step or chance.random() < 0.5):
            reviewer.post(f"/v1/runs/{run}/rollback")
            self._perhaps_redo(reviewer, run, chance)

    def _undo_a_part(self, agent, reviewer, chance, step):
        transaction, rival = self._database(chance, step).rivals(chance)
        if (run := self._do(agent, reviewer, transaction)) and self._do(agent, reviewer, rival):
            reviewer.post(f"/v1/runs/{run}/rollback", on_conflict="skip_items")
            self._perhaps_redo(reviewer, run, chance)

    def _redo(self, agent, reviewer, chance, step):
        names = [it for it in self._stage.plan.resources if it != "tool"]
        resource = self._stage.resources[_named_in(step, names, chance)]
        if run := self._do(agent, reviewer, resource.new_task(chance)):
            reviewer.post(f"/v1/runs/{run}/rollback")
            reviewer.post(f"/v1/runs/{run}/redo", on_conflict=chance.choice(("stop", "skip_items")))

    def _code(self, _, reviewer, chance, step):
        """A session goes on after it has been rolled back."""
        session = f"session-{len(self._stage.witness.calls) // 4}"
        coding_agent.call_a_tool(self._stage, session, chance)
        if chance.random() < 0.3:
            reviewer.post(f"/v1/runs/{session}/rollback", on_conflict="skip")
            self._perhaps_redo(reviewer, session, chance)

    def _perhaps_redo(self, reviewer, run, chance):
        if "redo" in self._stage.plan.parts and chance.random() < 0.3:
            reviewer.post(f"/v1/runs/{run}/redo", on_conflict="skip_items")

    def _do(self, agent, reviewer, task):
        """In a new run, which it returns if the task executed."""
        action = _approve(reviewer, agent.propose(task, run := self._new_run()))
        return run if action.get("status") == "executed" else None

    def _database(self, chance, step):
        names = [it.name for it in self._stage.databases()]
        return self._stage.resources[_named_in(step, names, chance)]

    def _new_run(self):
        return f"special-{next(self._numbers)}"


def specialist_in(part):
    return part.replace(" ", "-")


def _approve(reviewer, action):
    if action.get("status") != "pending" or not action["preview"]:
        return action
    return reviewer.post(f"/v1/actions/{action['id']}/approve", digest=action["preview"]["digest"])


def _named_in(step, resources, chance):
    return chance.choice([it for it in resources if f"({it})" in step] or resources)
