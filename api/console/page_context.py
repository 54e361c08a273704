"""What a page's handler is given, and how it answers."""

import base64
import hmac
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, available_timezones

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from ...application.ledger import Ledger
from ...application.messages.answers import FreezeAnswer
from ...application.ports.store import EventFilter
from ...domain.errors import InvalidRequest, LedgerError
from ...domain.principal import Caller, Role
from . import values
from .rendering import render

SESSION_COOKIE, NOTICE_COOKIE, THEME_COOKIE = "sl_session", "sl_notice", "sl_theme"
ZONE_COOKIE = "sl_zone"

Tone = Literal["good", "warn", "bad"]


@dataclass(frozen=True)
class PublicContext:
    """A request from someone who may not have signed in."""

    request: Request
    ledger: Ledger
    form: ImmutableMultiDict[str, str]

    @property
    def by_script(self) -> bool:
        """Dialogs submit by script, so that an error leaves what was typed in place."""
        return self.request.headers.get("accept") == "application/json"

    @property
    def zone(self) -> ZoneInfo:
        """In which a page shows times and reads them: its address's, or else the browser's."""
        named = self.query("zone"), self.request.cookies.get(ZONE_COOKIE)
        return ZoneInfo(next((it for it in named if it and it in _zones()), "UTC"))

    @property
    def seen(self) -> str | None:
        """The state that the form was drawn from."""
        return self.text("seen")

    @property
    def budget(self) -> int:
        """How many characters of one value to show."""
        return values.WHOLE if self.query("whole") else values.USUAL

    def field(self, name: str) -> str:
        return self.form.get(name, "").replace("\r\n", "\n")

    def text(self, name: str) -> str | None:
        return self.field(name).strip() or None

    def int_field(self, name: str) -> int:
        return _integer(name, self.field(name).strip())

    def query(self, name: str) -> str | None:
        return self.request.query_params.get(name) or None

    def int_query(self, name: str) -> int:
        return _integer(name, self.query(name) or "0")

    def url(self, **changed: object) -> str:
        """This page's address, with some of its query replaced. None takes a parameter out."""
        others = (it for it in self.request.query_params.multi_items() if it[0] not in changed)
        query = (*others, *changed.items())
        kept = urlencode([(name, it) for name, it in query if it not in (None, "")])
        path: bytes = self.request.scope["raw_path"]
        return path.decode("latin-1") + (f"?{kept}" if kept else "")

    def redirect(self, address: str) -> Response:
        if self.by_script:
            return JSONResponse({"location": address})
        return RedirectResponse(address, 303)

    def render(self, template: str, status: int = 200, /, **context: Any) -> Response:
        theme = self.request.cookies.get(THEME_COOKIE)
        theme = theme if theme in ("light", "dark") else None
        return HTMLResponse(render(template, ctx=self, theme=theme, **context), status)

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        # Behind a proxy that terminates TLS, only the Origin header shows that HTTPS is in use.
        origin = self.request.headers.get("origin", "")
        secure = self.request.url.scheme == "https" or origin.startswith("https:")
        # Lax, so that a link in a notification opens signed in. No GET decides anything.
        response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


@dataclass(frozen=True)
class PageContext(PublicContext):
    caller: Caller
    secret: str

    @property
    def csrf(self) -> str:
        return self._sign("form")

    def may(self, *roles: Role) -> bool:
        """Only decides which buttons to show. The use cases enforce roles."""
        return self.caller.role in (*roles, "admin")

    def position(self, where: EventFilter) -> int:
        """The position of the last matching event. Pages poll it to know when to refresh."""
        last = self.ledger.actions.events(self.caller, where, None, 1, "newest").items
        return last[0].position if last else 0

    def mark_of(self, freezes: list[FreezeAnswer]) -> str:
        """Changes when one is declared, begins, ends or is lifted."""
        now = self.ledger.clock.now()
        return self._sign(repr(sorted((it.id, it.starts_at <= now) for it in freezes)))[:16]

    def page(self, template: str, status: int = 200, /, **context: Any) -> Response:
        notice, freezes = self._notice(), self.ledger.freezes.standing(self.caller)
        response = self.render(
            template,
            status,
            notice=notice,
            now=self.ledger.clock.now(),
            freezes=freezes,
            freezes_mark=self.mark_of(freezes),
            resources=self.ledger.resources.visible_to(self.caller),
            sizes=self.ledger.queue.sizes(self.caller),
            **context,
        )
        if notice:
            response.delete_cookie(NOTICE_COOKIE)
        return response

    def flash(self, address: str, text: str, tone: Tone = "good") -> Response:
        """Redirect, and show the text once on the next page."""
        said = json.dumps([tone, text[:600]], ensure_ascii=False).encode(errors="replace")
        packed, response = (
            base64.urlsafe_b64encode(said).decode().rstrip("="),
            self.redirect(address),
        )
        self.set_cookie(response, NOTICE_COOKIE, f"{packed}.{self._sign(packed)}", 60)
        return response

    def back(self) -> str:
        return local_address(self.field("back"))

    def _notice(self) -> list[str] | None:
        packed, _, signature = self.request.cookies.get(NOTICE_COOKIE, "").partition(".")
        if self.request.headers.get("x-refresh") or not is_same(signature, self._sign(packed)):
            return None
        return list(json.loads(base64.urlsafe_b64decode(packed + "==")))

    def _sign(self, text: str) -> str:
        return hmac.new(self.secret.encode(), text.encode(), "sha256").hexdigest()


@cache
def _zones() -> set[str]:
    return available_timezones() - {"Factory", "localtime"}  # No browser knows these.


def _integer(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 14):
        raise InvalidRequest(f"Give a whole number for '{name}'.")
    return int(text)


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def local_address(address: str | None) -> str:
    """Prevents open redirects. Browsers read `//host` and `/\\host` as another site."""
    address = address or ""
    is_local = address[:1] == "/" and address[1:2] not in ("/", "\\") and address.isprintable()
    return address if is_local else "/"


def or_none(read: Callable[[], Any]) -> Any:
    """None on any ledger error. For optional parts of a page."""
    with suppress(LedgerError):
        return read()
    return None
