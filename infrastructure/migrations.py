"""Numbered migrations, for what the ledger stores in a versioned format.

A new installation starts at version 0 and takes the same steps as an upgrade, so the two cannot
end up different. The caller holds its own write lock while it reads the version and applies them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ..domain.errors import LedgerError

T = TypeVar("T")


@dataclass(frozen=True)
class Migrations(Generic[T]):
    steps: Sequence[T]
    """The first makes version 1, the second version 2, and so on. Never change a released one."""

    @property
    def latest(self) -> int:
        return len(self.steps)

    def after(self, version: int, subject: str, error: type[LedgerError]) -> list[tuple[int, T]]:
        """The steps still to take, each with the version that it makes."""
        if version > self.latest:
            raise error(
                f"{subject} has format {version}, and this release of Safety Ledger knows formats "
                f"up to {self.latest}. Upgrade."
            )
        return list(enumerate(self.steps[version:], version + 1))


def sql_migrations(folder: Path, engine: str = "") -> Migrations[str]:
    """From files named `0001_name.sql`. `0001_name.ENGINE.sql` runs next, on that engine only."""
    steps = []
    for number, path in enumerate(sorted(p for p in folder.glob("*.sql") if "." not in p.stem), 1):
        if not path.name.startswith(f"{number:04}_"):
            raise RuntimeError(f"{path} is not migration number {number}.")
        parts = (path, path.with_suffix(f".{engine}.sql"))
        steps.append("\n".join(it.read_text(encoding="utf-8") for it in parts if it.exists()))
    return Migrations(steps)
