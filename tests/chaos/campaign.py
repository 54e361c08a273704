"""One campaign: a storm of work and faults, and then the inquest."""

import logging
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from .caller import GaveUp, Unanswered
from .crowd import Crowd
from .inquest import Inquest
from .killer import kill_round
from .outages import Outages
from .report import Report
from .specialists import Specialists
from .stage import Stage
from .steps import steps_at_rest

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 15


@contextmanager
def scratch_folder():
    """It is kept if the block fails."""
    folder = Path(tempfile.mkdtemp(prefix="safety-ledger-chaos-"))
    folder.chmod(0o711)  # PostgreSQL may run as another user.
    yield folder
    shutil.rmtree(folder)


def run(plan, folder, *, own_mounts=False):
    """With `own_mounts`, this process has taken private mounts, and can fill a disk."""
    began = time.monotonic()
    with Stage(plan, folder) as stage, ThreadPoolExecutor(24) as threads:
        stage.build(own_mounts=own_mounts)
        crowd, outages = Crowd(stage), Outages(stage, stage.chance("outages"))
        inquest = Inquest(stage, crowd)
        with _while_tended(stage, threads) as (start, calm):
            for member in (*crowd.members(), *Specialists(stage).members()):
                start(_take_turns, stage, *member)
            if plan.outages:
                start(outages.strike, lambda: stage.fleet.kills.total() >= plan.kills)
            _kill(stage, outages, calm)
        with _while_tended(stage, threads) as (start, _):
            findings = start(lambda _: inquest.hold())
        return Report(
            plan,
            kills={**dict.fromkeys((*stage.steps, *steps_at_rest(plan)), 0), **stage.fleet.kills},
            outages=dict(outages.counts) if plan.outages else {},
            work=inquest.work,
            findings=findings.result(),
            seconds=time.monotonic() - began,
        )


@contextmanager
def _while_tended(stage, threads):
    """Jobs get an event that tells them to end. Until they have, servers are kept running."""
    jobs, calm = [], Event()

    def start(job, *arguments):
        jobs.append(threads.submit(job, *arguments, calm))
        jobs[-1].add_done_callback(lambda _: calm.set())
        return jobs[-1]

    try:
        yield start, calm
        calm.set()
        stage.fleet.arm(())
        while not all(job.done() for job in jobs):
            stage.fleet.tend(0.05)
    except BaseException:
        calm.set()
        stage.patience.lose()
        stage.fleet.close()
        raise
    for job in jobs:
        job.result()


def _take_turns(stage, name, turn, pause, calm):
    caller, chance = stage.caller(name), stage.chance(name)
    caller.gives_up = 0 if name == "auditor" else 0.2
    try:
        while not calm.is_set():
            with suppress(GaveUp):
                turn(caller, chance)
            calm.wait(chance.uniform(0, pause))
    except Unanswered as error:
        stage.witness.faults.append(str(error))


def _kill(stage, outages, calm):
    plan, kills, chance = stage.plan, stage.fleet.kills, stage.chance("kills")
    to_do, deadline, told_at = None, None, time.monotonic()
    while not calm.is_set():
        short = max(0, plan.kills - kills.total())
        missed = sum(not kills[step] for step in stage.steps)
        spared = sum(not count for count in outages.counts.values()) if plan.outages else 0
        stage.patience.renew()
        if (short, missed, spared) != to_do:
            to_do, deadline = (short, missed, spared), time.monotonic() + plan.overdue_seconds
        if time.monotonic() > told_at + PROGRESS_SECONDS:
            log.info("Still to come: %d kills, %d steps and %d other faults.", *to_do)
            told_at = time.monotonic()
        if (not any(to_do) and plan.enough(stage.witness)) or time.monotonic() > deadline:
            return
        if short or missed:
            kill_round(stage, chance, at_random=short > 0)
        else:
            stage.fleet.arm(())
            stage.fleet.tend(0.1)
