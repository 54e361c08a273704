"""Asks a model about a verdict, and never keeps a proposal waiting long for the answer."""

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

from ...domain.routing import Hold
from ...domain.rules.case import Case
from ...domain.rules.opinion import with_opinion
from ...domain.verdict import Verdict
from ..common.secrets import Secrets
from ..ports.model import Adviser, ModelFailed

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3.5
"""Counted from the start of the dry run, so that a proposal answers within five seconds."""
QUESTIONS_AT_ONCE = 64

AWAITED = Hold("model", "The model's opinion is late. The action moves on when it arrives.")
FAILED = Hold("model", "The model gave no opinion, so a person decides. The reasoning says why.")


@dataclass(frozen=True)
class Advised:
    verdict: Verdict
    hold: Hold | None = None
    late: "Future[Advised] | None" = None
    """The opinion to come, if it did not arrive in time."""


class SecondOpinion:
    def __init__(self, adviser: Adviser | None, secrets: Secrets) -> None:
        self._adviser, self._secrets = adviser, secrets
        self._room = threading.Semaphore(QUESTIONS_AT_ONCE)

    @property
    def is_asked(self) -> bool:
        return self._adviser is not None

    def ask(self, case: Case, verdict: Verdict, started: float) -> Advised:
        """`started` is a reading of the monotonic clock."""
        if self._adviser is None or not verdict.overridable or case.changes_nothing:
            return Advised(verdict)
        if not self._room.acquire(blocking=False):
            return _failed(verdict, "too many questions are already waiting for it.")
        answer = Future[Advised]()

        def wait_for_it() -> None:
            try:
                answer.set_result(self.ask_and_wait(case, verdict))
            finally:
                self._room.release()

        threading.Thread(target=wait_for_it, daemon=True).start()
        try:
            return answer.result(max(0, started + PATIENCE_SECONDS - time.monotonic()))
        except TimeoutError:
            return Advised(verdict, AWAITED, answer)

    def ask_and_wait(self, case: Case, verdict: Verdict) -> Advised:
        if self._adviser is None:
            return _failed(verdict, "it has been switched off since it was asked.")
        try:
            opinion = self._adviser.opinion(*self._secrets.in_case(case, verdict))
            return Advised(with_opinion(verdict, opinion))
        except ModelFailed as failure:
            return _failed(verdict, str(failure))
        except Exception as error:
            log.exception("Asking the model failed.")
            return _failed(verdict, f"asking it raised {type(error).__name__}.")


def _failed(verdict: Verdict, why: str) -> Advised:
    reasoning = f"{verdict.reasoning} The model gave no opinion: {why}"
    grounds = (*verdict.grounds, "no opinion")
    return Advised(verdict.model_copy(update={"reasoning": reasoning, "grounds": grounds}), FAILED)
