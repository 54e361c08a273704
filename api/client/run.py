"""`with client.run(goal)`: everything in the block is one run, rolled back if the block raises."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, contextmanager
from contextvars import ContextVar, Token
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar
from uuid import uuid4

from ...application.messages.answers import ActionAnswer, RollbackReport
from ...domain.action_state import WAITING
from ...domain.errors import LedgerError, NotFound
from .connection import Connection
from .errors import NoAnswer, error_about

if TYPE_CHECKING:
    from .client import Client
    from .handlers import Handlers
    from .worker import Worker

log = logging.getLogger("safety_ledger")

P = ParamSpec("P")
R = TypeVar("R")

_OPEN: ContextVar[tuple["Run", ...]] = ContextVar("open_runs", default=())


def new_run_id() -> str:
    return f"run-{uuid4().hex[:12]}"


def current_run(client: Connection) -> "Run | None":
    return next((run for run in reversed(_OPEN.get()) if run.client.acts_as(client)), None)


class Run:
    def __init__(
        self, client: "Client", goal: str, run_id: str | None, roll_back_on_error: bool
    ) -> None:
        # The ID is not made from the goal: an ID stays in the log, and a goal can name people.
        self.client, self.goal, self.id = client, goal, run_id or new_run_id()
        self.report: RollbackReport | None = None
        """The report of the rollback that followed an error in the block."""
        self.rollback_error: Exception | None = None
        """Why that rollback has no report."""
        self._handlers: set[Handlers] = set()
        self._unanswered: set[object] = set()
        self._roll_back_on_error = roll_back_on_error
        self._entered: list[Token[tuple[Run, ...]]] = []

    def propose(
        self, resource: str, operation: str, params: Mapping[str, Any] | None = None, **more: Any
    ) -> ActionAnswer:
        """As `Client.propose`, in this run."""
        return self.bind(self.client.propose)(resource, operation, params, **more)

    def do(
        self,
        resource: str,
        operation: str,
        params: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        **more: Any,
    ) -> ActionAnswer:
        """Propose and wait. It returns an executed action, or raises why there is none."""
        action = self.propose(resource, operation, params, **more)
        if action.status != "executed":
            announce(self.client, action)
            action = self.client.wait(action, timeout)
        if action.status != "executed":
            raise error_about(action, self.client.link(action))
        return action

    def bind(self, function: Callable[P, R]) -> Callable[P, R]:
        """The function, working in this run even on another thread."""

        @wraps(function)
        def in_this_run(*args: P.args, **kwargs: P.kwargs) -> R:
            token = _OPEN.set((*_OPEN.get(), self))
            try:
                return function(*args, **kwargs)
            finally:
                _OPEN.reset(token)

        return in_this_run

    def __enter__(self) -> Self:
        self._entered.append(_OPEN.set((*_OPEN.get(), self)))
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if error := self._leave(error):
            with ExitStack() as workers:
                for worker in self._workers():
                    workers.enter_context(worker)
                self._roll_back(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        from .reporting import run_shielded

        if error := self._leave(error):
            async with AsyncExitStack() as workers:
                for worker in self._workers():
                    await workers.enter_async_context(worker)
                await run_shielded(self._roll_back, error)

    def _leave(self, error: BaseException | None) -> BaseException | None:
        """The error, if it calls for a rollback."""
        _OPEN.reset(self._entered.pop())
        clean_exit = isinstance(error, SystemExit) and not error.code
        benign = clean_exit or isinstance(error, GeneratorExit)
        return error if self._roll_back_on_error and not benign else None

    def _workers(self) -> list["Worker"]:
        from .worker import Worker

        return [Worker(handlers, register=False) for handlers in self._handlers]

    def _roll_back(self, error: BaseException) -> None:
        """Failures become notes on `error`, so that the block's own error is the one raised."""
        try:
            self.report = self.client.rollback(self.id)
        except NotFound:
            if not self._unanswered:
                return  # Nothing was proposed.
            self.rollback_error = NoAnswer("A proposal got no answer, and may yet be executed.")
        except Exception as refusal:
            self.rollback_error = refusal
        if self.report and self.report.status == "rolled_back":
            undone = [it.verified for it in self.report.actions if it.outcome == "compensated"]
            doubt = "" if all(undone) else f" The ledger could not verify {undone.count(False)}."
            error.add_note(
                f"The run '{self.id}' was rolled back. Actions undone: {len(undone)}.{doubt}"
            )
            return
        words = (
            f"The run '{self.id}' {self._what_failed()} {self._cancel_waiting()}"
            f"A reviewer can take it up with `safety-ledger rollback {self.id}`."
        )
        error.add_note(words)
        log.error("%s", words)  # The caller may catch the error and never print it.

    def _what_failed(self) -> str:
        if self.report is None:
            error = self.rollback_error
            refused = isinstance(error, LedgerError) and error.http_status < 500
            return f"{'was NOT' if refused else 'may NOT have been'} rolled back: {error}"
        left = sum(it.outcome in ("conflict", "not_attempted") for it in self.report.actions)
        how = "only PARTLY" if self.report.status == "partial" else "NOT"
        why = self.report.conflicts[0].reason if self.report.conflicts else ""
        return f"was {how} rolled back. Actions not undone: {left}. {why}".strip()

    def _cancel_waiting(self) -> str:
        """The program has failed, so its waiting actions must not run on a later approval."""
        try:
            waiting = list(self.client.actions(run_id=self.id, status=WAITING))
            for action in waiting:
                self.client.cancel(action.id, "The program that proposed it ended with an error.")
        except Exception:
            return "Some of its actions may still be waiting for a decision. "
        return f"Waiting actions cancelled: {len(waiting)}. " if waiting else ""


def serve_on_rollback(handlers: "Handlers") -> None:
    """Have the current run, if any, serve these compensations when it rolls back."""
    if run := current_run(handlers.client):
        run._handlers.add(handlers)


@contextmanager
def awaiting_answer(run: Run | None) -> Iterator[None]:
    """Track an unanswered proposal, which could open its run after a rollback found no run."""
    unanswered, proposal = run._unanswered if run else set(), object()
    unanswered.add(proposal)
    try:
        yield
    except LedgerError as error:
        if not (isinstance(error, NoAnswer) and error.idempotency_key):
            unanswered.remove(proposal)
        raise
    unanswered.remove(proposal)


def announce(client: Connection, action: ActionAnswer) -> None:
    """Log the review link, so that a waiting program does not seem to hang."""
    if action.status == "pending":
        log.warning("'%s' is waiting for a decision at %s", action.operation, client.link(action))
