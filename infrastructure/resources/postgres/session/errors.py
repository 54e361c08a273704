"""PostgreSQL's errors as the ledger's. A message's detail, which can quote rows, is left out."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg

from .....application.ports.resource import NotPreviewable, ResourceConfig
from .....domain.errors import InvalidOperation, LedgerError, ResourceUnavailable
from ...sql.resource import too_slow
from .scripts import SCHEMA

T = TypeVar("T")

TRIES = 4
RACES = ("40001", "40P01")
_OUTAGES = ("08", "53", "57", "58", "XX", "25P03", "25P04")
_OF_THE_SESSION = ("25006", "25P01", "26", "28", "3B", "3D", "40003", "42P05", "72")
"""Such as a prepared statement that is missing, or a primary that has become a standby."""


class Raced(Exception):
    """Another session got in the way, and a new transaction may well succeed."""

    def __init__(self, refusal: Exception) -> None:
        self.refusal = refusal


def schema_changed(config: ResourceConfig) -> Raced:
    why = f"Another session changed the schema of '{config.name}' while this ran. Try again."
    return Raced(ResourceUnavailable(why, retry_after=5))


def message_of(error: psycopg.Error) -> str:
    return (error.diag.message_primary or str(error).partition("\n")[0])[:500].rstrip(".")


def is_passing(error: psycopg.Error) -> bool:
    """Whether the ledger's own statement failed for a temporary cause, and not for the data."""
    state = error.sqlstate or ""
    by_trigger = error.diag.source_function == "exec_stmt_raise"  # It can refuse under any code.
    return _is_outage(error) or (state.startswith(_OF_THE_SESSION) and not by_trigger)


def is_fault(error: psycopg.Error) -> bool:
    """For undo: whether it is temporary or a missing privilege, and so is no conflict."""
    is_denied = error.sqlstate == "42501" and error.diag.source_function == "aclcheck_error"
    return is_denied or is_passing(error)


def _is_outage(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    return error.sqlstate.startswith((*RACES, *_OUTAGES, "55P03", "SL0"))


@contextmanager
def own_errors(config: ResourceConfig) -> Iterator[None]:
    """Around the ledger's own statements, whose faults are never the agent's."""
    try:
        yield
    except psycopg.Error as error:
        raise _unavailable(config, error) from None


@contextmanager
def statement_errors(
    config: ResourceConfig, *, deletes: bool = False, reading: bool = False
) -> Iterator[None]:
    """Around an agent's statement."""
    try:
        yield
    except psycopg.Error as error:
        state, message = error.sqlstate, message_of(error)
        if state == "57014":
            raise too_slow(config) from None
        # A statement can cause these three. A pooler uses them too, and names no source.
        may_be_its_own = state in ("08P01", "SL001", "XX000") and error.diag.source_file
        if _is_outage(error) and not may_be_its_own:
            raise
        if state == "25006" and not reading:
            raise
        if state == "25006":
            raise InvalidOperation(f"A query can only read: {message}.") from None
        if state == "42501":
            advice = (
                f"PostgreSQL refused the agents' login: {message}. The login can only work on the "
                "rows of guarded tables. `safety-ledger doctor` lists what is not guarded."
            )
            if reading or SCHEMA in message:
                raise InvalidOperation(advice) from None
            raise NotPreviewable("uncapturable", advice) from None
        if deletes and state in ("23503", "23001") and not message.startswith("insert or update"):
            raise NotPreviewable(
                "linked",
                f"Rows of '{error.diag.table_name}' refer to these, and a foreign key forbids "
                "the delete.",
            ) from None
        hint = f" {error.diag.message_hint[:300]}" if error.diag.message_hint else ""
        raise InvalidOperation(f"PostgreSQL refused the statement: {message}.{hint}") from None


def retried(config: ResourceConfig, work: Callable[[int], T]) -> T:
    """Run a transaction, and again if it loses a race. `work` is told how often it has."""
    lost = 0
    while True:
        try:
            return work(lost)
        except Raced as race:
            refusal = race.refusal
        except psycopg.Error as error:
            refusal = _unavailable(config, error)
            if error.sqlstate not in RACES:
                raise refusal from None
        lost += 1
        if lost == TRIES:
            raise refusal
        time.sleep(random.uniform(0, 0.02 * lost))


def _unavailable(config: ResourceConfig, error: psycopg.Error) -> LedgerError:
    state, message = error.sqlstate, message_of(error)
    if state == "55P03":
        return ResourceUnavailable(
            f"'{config.name}' stayed locked by another session for "
            f"{config.limits.lock_wait_seconds:g} seconds, so nothing was done. Try again.",
            retry_after=5,
        )
    if state == "SL002":
        return ResourceUnavailable(
            f"'{config.name}' has track_counts off, so writes cannot be verified. Switch it on."
        )
    if state == "SL001" or (SCHEMA in message and state in ("3F000", "42P01", "42883", "42501")):
        return ResourceUnavailable(
            f"The guard in '{config.name}' is missing or was set up anew ({message}). Run "
            f"`safety-ledger resource add {config.name} URL --replace`."
        )
    return ResourceUnavailable(f"'{config.name}' is unavailable: {message}.", retry_after=5)
