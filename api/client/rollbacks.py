"""Rolling back, settling conflicts, and redoing."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from ...application.messages.answers import (
    ConflictAnswer,
    RedoReport,
    RollbackReport,
)
from ...domain.merge import Take
from ...domain.run import OnConflict
from .connection import Connection, segment
from .parsing import parse

Resolutions = Sequence[Mapping[str, Any]]
"""Each has a conflict's `action_id`, `collection` and `key`, and what to `take`."""


class RollbackCalls(Connection):
    def rollback(
        self,
        run_id: str,
        *,
        dry_run: bool = False,
        on_conflict: OnConflict = "stop",
        only: str | None = None,
        after: str | None = None,
        digest: str | None = None,
        resolutions: Resolutions = (),
        resolve_all: Take | None = None,
        with_runs: Sequence[str] = (),
    ) -> RollbackReport:
        """With an earlier report's `digest`, it does only what that showed."""
        body = {"dry_run": dry_run, "on_conflict": on_conflict, "only": only, "after": after}
        body |= _options(digest, resolutions, resolve_all, with_runs)
        return parse(RollbackReport, self.post(f"/v1/runs/{segment(run_id)}/rollback", body))

    def rollback_runs(
        self,
        run_ids: Sequence[str] | None = None,
        *,
        principal: str | None = None,
        resource: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        dry_run: bool = False,
        on_conflict: OnConflict = "stop",
        digest: str | None = None,
        resolutions: Resolutions = (),
        resolve_all: Take | None = None,
        with_runs: Sequence[str] = (),
    ) -> RollbackReport:
        """Many runs as one: those that are named, or the actions that the filters match."""
        body = {"run_ids": run_ids, "principal": principal, "resource": resource}
        how = {"since": since, "until": until, "dry_run": dry_run, "on_conflict": on_conflict}
        options = _options(digest, resolutions, resolve_all, with_runs)
        return parse(RollbackReport, self.post("/v1/rollbacks", {**body, **how, **options}))

    def redo(
        self,
        run_id: str,
        *,
        dry_run: bool = False,
        on_conflict: OnConflict = "stop",
        only: str | None = None,
        after: str | None = None,
        digest: str | None = None,
        resolutions: Resolutions = (),
        resolve_all: Take | None = None,
        with_runs: Sequence[str] = (),
    ) -> RedoReport:
        """Take the run's rollbacks back."""
        body = {"dry_run": dry_run, "on_conflict": on_conflict, "only": only, "after": after}
        body |= _options(digest, resolutions, resolve_all, with_runs)
        return parse(RedoReport, self.post(f"/v1/runs/{segment(run_id)}/redo", body))

    def conflicts(self, report: RollbackReport | RedoReport | str) -> Iterator[ConflictAnswer]:
        """All of a report's conflicts, however many it lists. Its `conflicts_cursor` does too."""
        cursor = report if isinstance(report, str) else report.conflicts_cursor
        if cursor:
            yield from self.pages(
                ConflictAnswer, "/v1/rollbacks/conflicts", cursor=cursor, limit=1_000
            )


def _options(
    digest: str | None, resolutions: Resolutions, resolve_all: Take | None, with_runs: Sequence[str]
) -> dict[str, Any]:
    """`post` leaves out None, so a server of release 0.1.0 sees no field that is not used."""
    return {
        "digest": digest,
        "resolutions": resolutions or None,
        "resolve_all": resolve_all,
        "with_runs": with_runs or None,
    }
