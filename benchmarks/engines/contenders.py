"""One unit of work, as each engine would have it written.

Record the intent, check a policy, record the decision, update one row in another database, and
record the result. Each record is on disk before the next step starts.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from uuid import uuid4

from accounts import ROWS, Accounts

Unit = Callable[[int], None]

# Every budget and trigger is on. The limits are out of reach, so nothing waits for a person.
_SETTINGS = """
[oversight.budgets]
changed_per_run = 100_000_000
updated_per_run = 100_000_000
updated_per_day = 100_000_000
"""


@dataclass(frozen=True)
class Ground:
    folder: Path
    store_url: str | None
    """None for SQLite, in the folder."""
    accounts: Accounts
    cleanup: ExitStack = field(default_factory=ExitStack)


def is_allowed(account: int) -> bool:
    """The other engines' policy. The ledger runs its whole checker instead."""
    return 0 <= account < ROWS


def dbos(ground: Ground) -> Unit:
    """The workflow's input is the intent, and each step's output is recorded."""
    from dbos import DBOS

    path = ground.folder / "dbos.sqlite"
    if ground.store_url is None:
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA journal_mode = WAL")
            if db.execute("PRAGMA synchronous").fetchone() != (2,):
                raise RuntimeError("This SQLite does not sync each commit by default.")
    url = ground.store_url or f"sqlite:///{path}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def check(account: int) -> bool:
        return is_allowed(account)

    @DBOS.step()
    def update(account: int) -> int:
        return ground.accounts.visit(account)

    @DBOS.workflow()
    def unit(account: int) -> int:
        return update(account) if check(account) else 0

    DBOS.launch()
    return unit


def langgraph(ground: Ground) -> Unit:
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    class State(TypedDict, total=False):
        account: int
        allowed: bool
        updated: int

    def check(state: State) -> State:
        return {"allowed": is_allowed(state["account"])}

    def update(state: State) -> State:
        return {"updated": ground.accounts.visit(state["account"]) if state["allowed"] else 0}

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    saver = PostgresSaver(ConnectionPool(ground.store_url, min_size=8, kwargs=options, open=True))
    saver.setup()
    builder = StateGraph(State).add_sequence([check, update])
    graph = builder.add_edge(START, "check").add_edge("update", END).compile(checkpointer=saver)

    def unit(account: int) -> None:
        thread = {"configurable": {"thread_id": uuid4().hex}}
        graph.invoke({"account": account}, thread, durability="sync")

    return unit


def ledger_tool_call(ground: Ground) -> Unit:
    """What the routes do for a tool that its caller executes: propose, claim and report."""
    from safety_ledger.application.messages.requests import Proposal
    from safety_ledger.application.tools.messages import Handles, Report

    ledger, agent, _ = _ledger(ground, "caller://")
    ledger.handlers.register(agent, "target", Handles(tools=["visit"]))

    def unit(account: int) -> None:
        params = {"account": account}
        proposal = Proposal(resource="target", operation="visit", params=params, run_id="bench")
        action = ledger.tool_reports.claim(agent, ledger.proposals.propose(agent, proposal).id)
        report = Report(outcome="done", result=ground.accounts.visit(account), undo_data=account)
        _require_executed(ledger.tool_reports.report(agent, action.id, report))

    return unit


def ledger_guarded(ground: Ground) -> Unit:
    """The ledger makes the update itself: preview, verdict, capture and undo data."""
    from safety_ledger.application.messages.requests import Proposal

    url = ground.accounts.url
    ledger, agent, _ = _ledger(ground, url if ground.store_url else f"sqlite://{url}")

    def unit(account: int) -> None:
        params = _update(account)
        proposal = Proposal(resource="target", operation="sql", params=params, run_id="bench")
        _require_executed(ledger.proposals.propose(agent, proposal))

    return unit


def over_http(ground: Ground) -> Unit:
    """The guarded unit as an agent's program has it: the client, and `safety-ledger serve`."""
    from safety_ledger import Client
    from support.processes import server

    url = ground.accounts.url
    ledger, _, token = _ledger(ground, url if ground.store_url else f"sqlite://{url}")
    ledger.close()
    variables = {
        "SAFETY_LEDGER_HOME": str(ground.folder / "home"),
        "SAFETY_LEDGER_STORE": ground.store_url or "",
        "SAFETY_LEDGER_LOG_LEVEL": "warning",
    }
    client = Client(ground.cleanup.enter_context(server(os.environ | variables)), token)

    def unit(account: int) -> None:
        _require_executed(client.propose("target", "sql", _update(account), run_id="bench"))

    return unit


def _update(account: int) -> dict[str, str]:
    return {"statement": f"UPDATE accounts SET visits = visits + 1 WHERE id = {account}"}


def _ledger(ground: Ground, resource_url: str):
    from safety_ledger.api.root import open_ledger
    from safety_ledger.application.messages.requests import NewPrincipal, NewResource
    from safety_ledger.domain.grants import EVERYTHING
    from safety_ledger.domain.principal import Caller

    (home := ground.folder / "home").mkdir()
    (home / "safety-ledger.toml").write_text(_SETTINGS)
    ledger, admin = open_ledger(home, ground.store_url), Caller("os:bench", "admin", (EVERYTHING,))
    ledger.registrations.add(admin, NewResource(name="target", url=resource_url))
    agent = NewPrincipal(name="agent", role="agent", grants=(EVERYTHING,), stage="autonomous")
    token = ledger.principals.create(admin, agent).token
    return ledger, ledger.principals.authenticate(token), token


def _require_executed(action) -> None:
    if action.status != "executed":
        raise RuntimeError(f"An action is {action.status}, so this measures nothing.")


CONTENDERS: dict[str, Callable[[Ground], Unit]] = {
    "tool call": ledger_tool_call,
    "guarded": ledger_guarded,
    "guarded over HTTP": over_http,
    "DBOS": dbos,
    "LangGraph": langgraph,
}
