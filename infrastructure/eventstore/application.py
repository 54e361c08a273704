"""The `eventsourcing` application through which every aggregate is loaded and saved."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from eventsourcing.application import AggregateNotFoundError, Application
from eventsourcing.utils import Environment, EnvType

from ...domain.aggregate import Aggregate, folded
from .mapper import EventMapper
from .recorder import LedgerRecorder


class LedgerApplication(Application[str]):
    recorder: LedgerRecorder
    log_section_size = 10_000

    def __init__(self, recorder: LedgerRecorder) -> None:
        self.recorder = recorder
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """Empty, so that variables meant for another program, such as CIPHER_KEY, do nothing."""
        return Environment(name, {})

    def construct_mapper(self) -> EventMapper:
        return EventMapper()

    def construct_recorder(self) -> LedgerRecorder:
        return self.recorder

    def load(self, stream: str) -> Aggregate | None:
        try:
            return cast(Aggregate, self.repository.get(stream, projector_func=_project))
        except AggregateNotFoundError:
            return None

    def load_many(self, streams: Sequence[str]) -> list[Aggregate]:
        """Those that exist, in order. The repository would make a query for each."""
        stored = self.recorder.select_streams(set(streams))
        return [
            folded(map(self.mapper.to_domain_event, stored[it])) for it in streams if it in stored
        ]


def _project(_: Any, events: Iterable[Any]) -> Any:
    history = list(events)
    return folded(history) if history else None
