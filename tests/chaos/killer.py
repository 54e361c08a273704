"""Chooses the kills: some at random moments, and most at the steps that have had the fewest."""

import time

from .steps import LEADS_TO

RANDOM_SHARE = 0.25
CALM_SECONDS = 0.25
"""The longest pause between kills, in which work goes on."""
AIM_SECONDS = 0.4


def kill_round(fleet, steps, chance, *, at_random):
    fewest = min(fleet.kills[step] for step in steps)
    owed = {step for step in steps if fleet.kills[step] == fewest}
    ranked = sorted(steps, key=lambda step: (fleet.kills[step], chance.random()))
    lagging = owed | set(ranked[: len(steps) // 2]) if at_random else owed
    # Recovery follows a kill at once, so its steps stay armed through the pause.
    recovering = lagging & LEADS_TO.keys()
    fleet.arm(recovering)
    calm_until = time.monotonic() + chance.uniform(0, CALM_SECONDS)
    while (left := calm_until - time.monotonic()) > 0:
        fleet.tend(left)
    if at_random and chance.random() < RANDOM_SHARE:
        fleet.kill_one(chance)
    else:
        fleet.arm(lagging | {LEADS_TO[step] for step in owed & LEADS_TO.keys()})
    fleet.tend(AIM_SECONDS)
