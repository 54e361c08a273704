"""Runs the application under uvicorn."""

import atexit
import gc
import json
import os
import tempfile
from typing import Any

import uvicorn
from fastapi import FastAPI

from ...application.ledger import Ledger
from ...domain.errors import InvalidSettings
from ..gateway.listener import Gateway, listen, tls_context
from ..root import open_ledger
from .app import create_app
from .logs import log_config
from .metrics import WORKERS_FOLDER, add_metrics

# The access log is off because URLs and their queries can name people's data.
_OPTIONS: dict[str, Any] = {"access_log": False, "timeout_graceful_shutdown": 30}

WORKER_ANSWERS_WITHIN = 60
"""Uvicorn kills a worker that is slow to answer its ping, and one that is busy may be executing."""


_WORKERS_ADDRESS = "SAFETY_LEDGER_WORKERS_ADDRESS"


def worker_app() -> FastAPI:
    host, port, postgres_port = json.loads(os.environ[_WORKERS_ADDRESS])
    ledger = open_ledger(served_at=_own_url(host, port))
    atexit.register(ledger.close)
    gateway = postgres_port and _gateway(ledger, host, port, postgres_port, shared=True)
    return observed_app(ledger, gateway)


def serve(ledger: Ledger, host: str, port: int, postgres_port: int | None = None) -> None:
    gateway = None if postgres_port is None else _gateway(ledger, host, port, postgres_port)
    run(observed_app(ledger, gateway), host=host, port=port)


def serve_from_environment(
    host: str, port: int, workers: int, postgres_port: int | None = None
) -> None:
    # Opened here in any case, so that a mistake in the settings is one clear error.
    with open_ledger(served_at=_own_url(host, port)) as ledger:
        if workers == 1:
            serve(ledger, host, port, postgres_port)
            return
        if postgres_port is not None:
            tls_context(ledger.gateway_settings)
            listen(host, postgres_port).close()
    os.environ[_WORKERS_ADDRESS] = json.dumps([host, port, postgres_port])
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


def _gateway(
    ledger: Ledger, host: str, port: int, postgres_port: int, *, shared: bool = False
) -> Gateway:
    return Gateway(ledger, listen(host, postgres_port, shared=shared), _own_url(host, port))


def _own_url(host: str, port: int) -> str:
    own = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{own}:{port}"


def observed_app(ledger: Ledger, gateway: Gateway | None = None) -> FastAPI:
    app = create_app(ledger, gateway)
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
