"""Keeps what is recorded of a folder within its period and its size."""

from dataclasses import dataclass
from datetime import timedelta

from ...domain.action import Action
from ...domain.errors import TooLarge
from ...domain.recording import Call
from ...domain.run import Run
from ..actions.record import Recordings
from ..common.lookups import action_ids
from ..common.retries import retried_next_round
from ..ports.clock import Clock
from ..ports.recorder import Recorder
from ..ports.store import Store
from ..settings import RecordingSettings
from .retention import Retention


@dataclass(frozen=True)
class RecordedRuns:
    store: Store
    clock: Clock
    settings: RecordingSettings
    recordings: Recordings
    retention: Retention

    def expire(self) -> None:
        oldest = self.clock.now() - timedelta(days=self.settings.keep_days)
        with retried_next_round("The expiry of recorded runs"):
            for _, recorder in self.recordings.recorders():
                for run_id, changed_at in recorder.runs():
                    if changed_at < oldest:
                        self._expire(recorder, run_id)
                recorder.remove_if_unused_since(oldest)

    def begin(self, name: str, call: Call) -> None:
        """While the snapshot finds no room, the oldest run expires, if it is a day old."""
        recorder, oldest = self.recordings.recorder_of(name), self.clock.now() - timedelta(days=1)
        while True:
            try:
                return recorder.begin(call)
            except TooLarge:
                runs = (id for id, at in recorder.runs() if at < oldest or self._is_removed(id))
                if (run_id := next(runs, None)) is None:
                    raise
                self._expire(recorder, run_id)

    def _is_removed(self, run_id: str) -> bool:
        run = self.store.load(Run, run_id)
        return run is None or run.removed is not None

    def _expire(self, recorder: Recorder, run_id: str) -> None:
        """A run that also has proposed actions is kept for as long as those are."""
        actions = self.store.load_many(Action, action_ids(self.store, (), run_id))
        if not self._is_removed(run_id) and all(it.recorded for it in actions):
            self.retention.expire_run(run_id)
        recorder.forget_run(run_id)
