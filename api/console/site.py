"""Adds the console's routes to the app."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from ...application.ledger import Ledger
from . import actions, agents, audit, decisions, freezes, makers, queue, rollbacks, runs, sign_in
from .rendering import STATIC
from .stray_addresses import answer_browsers_with_pages

AREAS = (sign_in, queue, actions, decisions, runs, rollbacks, makers, freezes, agents, audit)


def add_console(app: FastAPI, ledger: Ledger) -> None:
    app.state.ledger = ledger
    for area in AREAS:
        app.router.routes += area.pages.routes
    app.mount("/static", StaticFiles(directory=STATIC))
    answer_browsers_with_pages(app)
