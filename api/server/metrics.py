"""/metrics for Prometheus, and a count and a log line for each call.

Figures about the ledger come from the store, so every server gives the same. Figures about calls
are this server's own, added up over its workers.
"""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...application.audit.ports import Figures
from ...application.ledger import Ledger
from ...application.limits.shares import Holder
from ...domain.action import Status
from ...domain.aggregate import EVENT_TYPES
from ..http.auth import bearer_token

log = logging.getLogger(__name__)

WORKERS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_POLLED = ("/healthz", "/metrics", "/pulse")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def add_metrics(app: FastAPI, ledger: Ledger) -> None:
    calls = CollectorRegistry()
    seconds = Histogram(
        "safety_ledger_http_request_seconds",
        "The time until an answer began.",
        ["method", "route", "status"],
        registry=calls,
        buckets=_BUCKETS,
    )
    if WORKERS_FOLDER in os.environ:
        calls = CollectorRegistry()
        MultiProcessCollector(calls)  # type: ignore[no-untyped-call]
    app.add_middleware(_Observer, seconds=seconds)

    @app.get("/metrics", include_in_schema=False)
    def metrics(request: Request) -> Response:
        caller = ledger.principals.authenticate(bearer_token(request.headers))
        with ledger.shares.admitted(Holder.of(caller)):
            collector = _LedgerCollector(ledger.reports.figures(caller), ledger.clock.now())
        text = generate_latest(collector) + generate_latest(calls)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _LedgerCollector:
    figures: Figures
    now: datetime

    def collect(self) -> Iterator[Metric]:
        it = self.figures
        # A series that starts at zero lets an alert see its first rise.
        by_type = dict.fromkeys(EVENT_TYPES, 0) | it.events_by_type
        by_status = dict.fromkeys(get_args(Status), 0) | it.actions_by_status
        for kind, name, about, label, counts in (
            (CounterMetricFamily, "events", "Events in the log.", "type", by_type),
            (CounterMetricFamily, "errors", "Refusals and failures.", "code", it.events_by_code),
            (GaugeMetricFamily, "actions", "Actions, as they are now.", "status", by_status),
        ):
            family = kind(f"safety_ledger_{name}", about, labels=[label])
            for value, count in sorted(counts.items()):
                family.add_metric([value], count)
            yield family
        waited = max(0, (self.now - (it.oldest_pending_at or self.now)).total_seconds())
        signed_at = it.checkpoint_at.timestamp() if it.checkpoint_at else 0
        for name, about, figure in (
            ("oldest_pending_seconds", "The age of the oldest pending action.", waited),
            ("unsigned_events", "Events after the last checkpoint.", it.unsigned_events),
            ("checkpoint_timestamp_seconds", "When the last checkpoint was made.", signed_at),
        ):
            yield GaugeMetricFamily(f"safety_ledger_{name}", about, figure)


class _Observer:
    """Times and logs requests by route pattern, since a URL can contain personal data."""

    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self._app, self._seconds = app, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, answered = time.perf_counter(), False

        async def observed(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._note(scope, message["status"], time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, observed)
        except Exception:
            if not answered:
                self._note(scope, 500, time.perf_counter() - began)
            raise

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "unrouted")
        self._seconds.labels(method, route, status).observe(seconds)
        caller = scope.get("state", {}).get("caller")
        log.log(
            logging.DEBUG if route in _POLLED else logging.INFO,
            "http.request",
            extra={
                "method": method,
                "route": route,
                "status": status,
                "seconds": round(seconds, 4),
                "principal": getattr(caller, "name", None),
            },
        )
