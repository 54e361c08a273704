"""Chooses the kills: some at random moments, and most at the steps that have had the fewest."""

import time
from contextlib import suppress

import psycopg

from .steps import LEADS_TO

RANDOM_SHARE = 0.2
CALM_ANSWERS = 7
"""The most answers between two kills. Counting them lets work go on, however slow the machine."""
LULL_SHARE, LULL_SECONDS = 0.1, 10
CALM_SECONDS, AIM_SECONDS = 5, 0.3


def kill_round(stage, chance, *, at_random):
    """Without `at_random`, it only aims at the steps that are furthest behind."""
    if at_random and chance.random() < LULL_SHARE:
        _let_rollbacks_end(stage)
    fleet, steps, owed = stage.fleet, stage.steps, stage.owed_steps()
    ranked = sorted(steps, key=lambda step: (fleet.kills[step], chance.random()))
    aimed_at = {*owed, *ranked[: len(steps) // 3]} if at_random else {*owed}
    # Recovery follows a kill at once, so its steps stay armed through the calm.
    fleet.arm(aimed_at & LEADS_TO.keys())
    enough = stage.witness.answers + chance.randint(1, CALM_ANSWERS)
    deadline = time.monotonic() + CALM_SECONDS
    while stage.witness.answers < enough and time.monotonic() < deadline:
        fleet.tend(0.02)
    if at_random and chance.random() < RANDOM_SHARE:
        fleet.tend(chance.uniform(0, 0.1))
        fleet.kill_one(chance)
    else:
        leading = {LEADS_TO[step] for step in owed if step in LEADS_TO}
        fleet.arm(aimed_at | leading if at_random or LEADS_TO.keys() >= {*owed} else aimed_at)
    before = fleet.kills.total()
    fleet.tend(AIM_SECONDS if at_random else 1)
    if at_random and fleet.kills.total() == before:  # Those steps are rare, so aim at more.
        fleet.arm(aimed_at | {*ranked[: len(steps) * 3 // 4]})
        fleet.tend(AIM_SECONDS)


def _let_rollbacks_end(stage):
    """Each try has more later work to read, so one that is killed often would never end."""
    stage.fleet.arm(stage.owed_steps())
    under_way, deadline = None, time.monotonic() + LULL_SECONDS
    while under_way != set() and time.monotonic() < deadline:
        stage.fleet.tend(0.15)
        with suppress(psycopg.OperationalError):
            now = set(stage.stored.rows("SELECT id FROM runs WHERE status = 'rolling_back'"))
            under_way = now if under_way is None else under_way & now
