"""What runs in a forked process: a server or a command, with a tripwire at each step."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

from .hooks import Hooks
from .plan import CLAIM_SECONDS
from .sabotage import SABOTAGES
from .steps import STEPS

SAFE, KILL, STALL = range(3)
STALL_SECONDS = CLAIM_SECONDS + 1
STORE_WAS_DOWN = 75
MIGRATIONS = "CHAOS_MIGRATIONS"
"""The variable that names a folder to take the store's migrations from."""


def serve(variables, log, wires, reports, sabotage, port, gateway_port):
    """`wires` is shared memory that says what to do at each step. `reports` hears of a kill."""
    _enter(variables, log)
    from safety_ledger.api.server import serve
    from safety_ledger.domain.errors import StoreUnavailable

    _rig(_tripwire(wires, reports), sabotage)
    try:
        serve.serve_from_environment("127.0.0.1", port, 1, gateway_port)
    except StoreUnavailable:
        os._exit(STORE_WAS_DOWN)


def run(variables, log, wires, reports, sabotage, command, *arguments):
    """`reports` hears of a kill, or else gets the command's result in a list."""
    _enter(variables, log)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    _rig(reach := _tripwire(wires, reports), sabotage)
    reports.send([command(reach, *arguments)])


def make_admin(variables, log, tokens):
    _enter(variables, log)
    from safety_ledger.api.root import open_ledger
    from safety_ledger.application.messages.requests import NewPrincipal
    from safety_ledger.domain.principal import Caller

    with open_ledger() as ledger:
        admin = NewPrincipal(name="admin", role="admin")
        tokens.send(ledger.principals.create(Caller.built_in("os:chaos"), admin).token)


def _enter(variables, log):
    gc.freeze()  # Or else a collection would copy every page that it shares with its parent.
    for name in list(os.environ):
        if name.upper().startswith(("SAFETY_LEDGER_", "GEMINI_", "GOOGLE_", "HTTP_", "ALL_PROXY")):
            del os.environ[name]
    os.environ.update(variables)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), sys.stderr.fileno())
    threading.Thread(target=_end_with_the_campaign, daemon=True).start()


def _rig(reach, sabotage):
    from safety_ledger.infrastructure.database import schema
    from safety_ledger.infrastructure.store.leases import advisory

    # This wait has no setting. At its real length, a campaign would spend its time on it.
    advisory.GRACE_SECONDS = 1
    schema.FOLDER = Path(os.environ.get(MIGRATIONS, schema.FOLDER))
    for name in sabotage:
        SABOTAGES[name]()
    Hooks(reach).install()


def _end_with_the_campaign():
    multiprocessing.parent_process().join()
    os._exit(1)


def _tripwire(wires, reports):
    places, dying = {step: at for at, step in enumerate(STEPS)}, threading.Lock()

    def reach(step):
        if (at := places.get(step)) is None:
            return
        if wires[at] == KILL:
            wires[at] = SAFE
            with dying:
                reports.send(step)
                os.kill(os.getpid(), signal.SIGKILL)
        elif wires[at] == STALL:
            wires[at] = SAFE
            time.sleep(STALL_SECONDS)

    return reach
