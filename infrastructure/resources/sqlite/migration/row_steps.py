"""Runs a migration's statements on rows, as those of any transaction are run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import apsw

from .....application.ports.resource import NotPreviewable, Preview
from .....domain.errors import StalePreview
from .....domain.operation import Operation
from ...sql.approval.digest import Mask
from ..preview import Previewer, layout_for_undo
from ..runner import Outcome, StatementRunner


@dataclass
class RowSteps:
    operation: Operation
    salt: bytes
    approved: Sequence[Mapping[str, Any]] | None
    """The pins of each step. Without them, each has its dry runs first."""
    pins: list[Mapping[str, Any]] = field(default_factory=list)
    unpinned: list[str] = field(default_factory=list)

    def run(self, runner: StatementRunner) -> tuple[Outcome, str]:
        """The next step. Also gives its digest."""
        if self.approved is None:
            preview = self._dry_run(runner)
            pins = preview.pins
            self.unpinned += preview.unpinned
        elif len(self.pins) < len(self.approved):
            pins = self.approved[len(self.pins)]
        else:
            raise StalePreview("The schema has changed, and this would now do something else.")
        self.pins.append(pins)
        mask = Mask.model_validate(pins["mask"])
        outcome = runner.run(datetime.now(UTC), partial(layout_for_undo, runner, mask, pins))
        return outcome, runner.digest(self.operation, outcome, mask, self.salt)

    def _dry_run(self, runner: StatementRunner) -> Preview:
        """Trying a reversal can meet a RAISE(ROLLBACK), which takes the earlier steps along."""
        runner.db.execute("SAVEPOINT earlier_steps")
        try:
            preview = Previewer(runner, self.operation, self.salt).by_dry_runs()
            runner.db.execute("RELEASE earlier_steps")
        except apsw.SQLError:
            raise NotPreviewable(
                "uncapturable",
                "A trigger's RAISE(ROLLBACK) ends the dry run. Propose the changes to the schema "
                "and those to the rows by themselves.",
            ) from None
        return preview
