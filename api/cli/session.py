"""Who is acting, and on which ledger.

A token, if set, says who is acting. With none, the command line works on the home directly: it can
read, it proposes as the agent `local`, and it decides or administers only after a person has typed
a confirmation. An agent with a shell can pass flags, so no flag stands in for that.
"""

import os
import pwd
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from ...domain.errors import ConfirmationRequired, InvalidRequest
from ...infrastructure.settings.home import home_from_environment
from .output import printable

if TYPE_CHECKING:
    from ...application.ledger import Ledger
    from ...domain.principal import Caller
    from ..client.client import Client

Purpose = Literal["read", "propose", "decide"]


class Session:
    def __init__(self, url: str | None, token: str, ledger: "Ledger | None") -> None:
        self._url, self.ledger = url, ledger
        # A blank token counts as none, or it would skip the typed confirmation.
        self._token = token.strip() or None

    def client(self, purpose: Purpose = "read") -> "Client":
        """For "decide", call `confirm` before anything that changes the ledger."""
        if self.ledger is None:
            from ..client.client import Client

            return Client(self._url, self._token or "", timeout=None)
        from ..http.in_process import InProcess

        return InProcess(self.ledger, self._without_token(purpose)).client(self._token)

    def caller(self, purpose: Purpose = "read") -> "Caller":
        """For the commands that call a use case on the home, and have no route."""
        if self.ledger is not None and self._token:
            return self.ledger.principals.authenticate(self._token)
        return self._without_token(purpose)

    def local_ledger(self) -> "Ledger":
        """For the commands that a server does not offer."""
        if self.ledger is None:
            raise InvalidRequest("Run this where the ledger's home is, without SAFETY_LEDGER_URL.")
        return self.ledger

    def whereabouts(self) -> str:
        if self.ledger is None:
            return f"The ledger is served at {self._url}, and its home is on that machine."
        return f"The ledger's home is {home_from_environment()}."

    def will_ask(self, *, yes: bool, always: bool = False) -> bool:
        return self._must_ask(yes, always) and _at_a_terminal()

    def confirm(
        self, question: str, *, yes: bool, always: bool = False, or_answer: str = "yes"
    ) -> str:
        """Returns the answer. `always` asks even with a token, for what is hard to take back."""
        if not self._must_ask(yes, always):
            return "yes"
        if not _at_a_terminal():
            way = "Add --yes" if self._has_token else "Set SAFETY_LEDGER_TOKEN"
            raise ConfirmationRequired(f"Nothing was done. {way}, or run this at a terminal.")
        print(f"{printable(question)} Type yes to go ahead: ", end="", file=sys.stderr, flush=True)
        if (answer := sys.stdin.readline().strip().lower()) not in ("y", "yes", or_answer):
            raise ConfirmationRequired("Nothing was done.")
        return answer

    def confirmed(self, question: str, *, yes: bool, always: bool = False) -> "Client":
        self.confirm(question, yes=yes, always=always)
        return self.client("decide")

    def for_work_of(self, owner: Callable[["Client"], str], question: str) -> "Client":
        """With no token, ask for confirmation unless the agent `local` owns the work."""
        from ...domain.principal import LOCAL_AGENT

        if self._has_token or owner(self.client()) == LOCAL_AGENT:
            return self.client("propose")
        return self.confirmed(question, yes=False)

    def setting_up(self, question: str, *, yes: bool) -> "Client":
        """Skip the confirmation on a new ledger that has no principals yet."""
        if self.ledger is not None and not self.ledger.principals.any_exist():
            return self.client("decide")
        return self.confirmed(question, yes=yes)

    @property
    def _has_token(self) -> bool:
        return self._token is not None or self.ledger is None  # A server demands one itself.

    def _must_ask(self, yes: bool, always: bool) -> bool:
        return not self._has_token or (always and not yes)

    def _without_token(self, purpose: Purpose) -> "Caller":
        from ...domain.grants import EVERYTHING, READ_EVERYTHING
        from ...domain.principal import LOCAL_AGENT, OS_USER_PREFIX, Caller

        if purpose == "propose":
            return Caller(LOCAL_AGENT, "agent", (EVERYTHING,))
        if purpose == "read":
            return Caller(OS_USER_PREFIX + _os_user(), "auditor", (READ_EVERYTHING,))
        return Caller(OS_USER_PREFIX + _os_user(), "admin", (EVERYTHING,))


@contextmanager
def open_session(*, recover: bool = True) -> Iterator[Session]:
    """`recover=False` is for examining or repairing a ledger that may be damaged."""
    from ...infrastructure.settings.environment import Environment

    environment = Environment()
    token = environment.token.get_secret_value() if environment.token else ""
    if environment.url:
        yield Session(environment.url, token, None)
        return
    from ..root import open_ledger

    with open_ledger() as ledger:
        if recover:
            ledger.recovery.settle()
            ledger.retention.expire()
            ledger.recorded_runs.expire()
        yield Session(None, token, ledger)


def _at_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _os_user() -> str:
    try:  # Not from the environment, which the caller controls.
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
