"""What a rollback or a redo was asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...domain.merge import Take
from ...domain.run import OnConflict, Selection
from ..messages.requests import Resolution


@dataclass(frozen=True)
class Job:
    runs: Mapping[str, Selection]
    on_conflict: OnConflict = "stop"
    is_redo: bool = False
    digest: str | None = None
    resolutions: Sequence[Resolution] = ()
    resolve_all: Take | None = None

    @property
    def has_choices(self) -> bool:
        return bool(self.resolutions or self.resolve_all)
