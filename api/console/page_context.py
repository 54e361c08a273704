"""What a page's handler is given, and how it answers."""

import base64
import hmac
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from ...application.ledger import Ledger
from ...application.ports.store import EventFilter
from ...domain.errors import InvalidRequest, LedgerError
from ...domain.principal import Caller, Role
from .rendering import render

SESSION_COOKIE, NOTICE_COOKIE, THEME_COOKIE = "sl_session", "sl_notice", "sl_theme"

Tone = Literal["good", "warn", "bad"]


@dataclass(frozen=True)
class PublicContext:
    """A request from someone who may not have signed in."""

    request: Request
    ledger: Ledger
    form: ImmutableMultiDict[str, str]

    @property
    def by_script(self) -> bool:
        """Our script sends a dialog's form, so that a refusal leaves what was typed in place."""
        return self.request.headers.get("accept") == "application/json"

    def field(self, name: str) -> str:
        return self.form.get(name, "").replace("\r\n", "\n")

    def words(self, name: str) -> str | None:
        return self.field(name).strip() or None

    def whole(self, name: str) -> int:
        return _whole(name, self.field(name).strip())

    def asked(self, name: str) -> str | None:
        return self.request.query_params.get(name) or None

    def number(self, name: str) -> int:
        return _whole(name, self.asked(name) or "0")

    def here(self, **changed: object) -> str:
        """This page's address, with some of its query replaced. None takes a parameter out."""
        query = {**self.request.query_params, **changed}
        kept = urlencode({name: it for name, it in query.items() if it not in (None, "")})
        path: bytes = self.request.scope["raw_path"]
        return path.decode("latin-1") + (f"?{kept}" if kept else "")

    def go(self, address: str) -> Response:
        if self.by_script:
            return JSONResponse({"location": address})
        return RedirectResponse(address, 303)

    def show(self, template: str, status: int = 200, /, **context: Any) -> Response:
        theme = self.request.cookies.get(THEME_COOKIE)
        theme = theme if theme in ("light", "dark") else None
        return HTMLResponse(render(template, ctx=self, theme=theme, **context), status)

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        # Behind a proxy that ends TLS, only the browser's own word shows that it is in use.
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
        return self._seal("form")

    def may(self, *roles: Role) -> bool:
        """Only for which buttons to draw. The use cases decide."""
        return self.caller.role in (*roles, "admin")

    def mark(self, where: EventFilter) -> int:
        """It moves whenever a page about these events may have changed."""
        last = self.ledger.actions.events(self.caller, where, None, 1, "newest").items
        return last[0].position if last else 0

    def page(self, template: str, status: int = 200, /, **context: Any) -> Response:
        notice = self._notice()
        response = self.show(
            template,
            status,
            notice=notice,
            now=self.ledger.clock.now(),
            freezes=self.ledger.freezes.standing(self.caller),
            resources=self.ledger.resources.visible_to(self.caller),
            sizes=self.ledger.queue.sizes(self.caller),
            **context,
        )
        if notice:
            response.delete_cookie(NOTICE_COOKIE)
        return response

    def tell(self, address: str, text: str, tone: Tone = "good") -> Response:
        """Go there, and say this once."""
        said = json.dumps([tone, text[:600]], ensure_ascii=False).encode(errors="replace")
        packed, response = base64.urlsafe_b64encode(said).decode().rstrip("="), self.go(address)
        self.set_cookie(response, NOTICE_COOKIE, f"{packed}.{self._seal(packed)}", 60)
        return response

    def back(self) -> str:
        return local_address(self.field("back"))

    def _notice(self) -> list[str] | None:
        packed, _, seal = self.request.cookies.get(NOTICE_COOKIE, "").partition(".")
        if self.request.headers.get("x-refresh") or not is_same(seal, self._seal(packed)):
            return None
        return list(json.loads(base64.urlsafe_b64decode(packed + "==")))

    def _seal(self, text: str) -> str:
        return hmac.new(self.secret.encode(), text.encode(), "sha256").hexdigest()


def _whole(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 14):
        raise InvalidRequest(f"Give a whole number for '{name}'.")
    return int(text)


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def local_address(address: str | None) -> str:
    """Never another site: browsers read `//host` and `/\\host` as one."""
    address = address or ""
    is_local = address[:1] == "/" and address[1:2] not in ("/", "\\") and address.isprintable()
    return address if is_local else "/"


def if_allowed(read: Callable[[], Any]) -> Any:
    """For a part of a page that the rest can do without."""
    with suppress(LedgerError):
        return read()
    return None
