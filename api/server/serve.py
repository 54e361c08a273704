"""Runs the application under uvicorn."""

import atexit
import gc
import os
import tempfile
from typing import Any

import uvicorn
from fastapi import FastAPI

from ...application.ledger import Ledger
from ...domain.errors import InvalidSettings
from ..root import open_ledger
from .app import create_app
from .logs import log_config
from .metrics import WORKERS_FOLDER, add_metrics

# The access log is off because URLs and their queries can name people's data.
_OPTIONS: dict[str, Any] = {"access_log": False, "timeout_graceful_shutdown": 30}

WORKER_ANSWERS_WITHIN = 60
"""Uvicorn kills a worker that is slow to answer its ping, and one that is busy may be executing."""


def worker_app() -> FastAPI:
    ledger = open_ledger()
    atexit.register(ledger.close)
    return observed_app(ledger)


def serve(ledger: Ledger, host: str, port: int) -> None:
    run(observed_app(ledger), host=host, port=port)


def serve_from_environment(host: str, port: int, workers: int) -> None:
    # Opened here in any case, so that a mistake in the settings is one clear error.
    with open_ledger() as ledger:
        if workers == 1:
            serve(ledger, host, port)
            return
    with tempfile.TemporaryDirectory(prefix="safety-ledger-metrics-") as folder:
        os.environ.setdefault(WORKERS_FOLDER, folder)
        run(
            f"{__name__}:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            timeout_worker_healthcheck=WORKER_ANSWERS_WITHIN,
        )


def observed_app(ledger: Ledger) -> FastAPI:
    app = create_app(ledger)
    add_metrics(app, ledger)
    # Otherwise full garbage collections scan every imported object, and stall requests.
    gc.freeze()
    return app


def run(app: FastAPI | str, **options: Any) -> None:
    try:
        uvicorn.run(app, log_config=log_config(), **options, **_OPTIONS)
    except SystemExit as stopped:
        if stopped.code:
            raise InvalidSettings("The server could not start. The lines above say why.") from None
