"""The rows that an action's statements returned, and who may have them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from .grants import Access


@dataclass(frozen=True)
class ReturnedRows:
    results: Sequence[dict[str, Any]]
    """For each statement: its `columns`, its `rows`, and whether those are `truncated`."""
    of_transaction: bool
    reads: Collection[str] = ()
    """Collections that this run read, which its preview may not have."""

    def output(self, access: Access, previewed_reads: Collection[str]) -> dict[str, Any]:
        """One statement can pass values to the next, so each needs a grant on all that was read."""
        results = list(self.results)
        barred = [it for it in {*self.reads, *previewed_reads} if not access.covers("read", it)]
        if barred:
            why = f"The proposer has no grant to read '{min(barred)}'."
            hidden = {"columns": [], "rows": [], "truncated": True, "withheld": why}
            results = [hidden if it["columns"] else it for it in results]
        return {"statements": results} if self.of_transaction else results[0]
