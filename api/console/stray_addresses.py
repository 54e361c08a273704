"""A browser that asks for a form's address, or for none of ours, gets a page and not JSON."""

from fastapi import FastAPI
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from ...domain.errors import NotFound
from .auth import HEADERS
from .page_context import PublicContext

_NOT_PAGES = ("/v1/", "/mcp", "/static/")
_PAGE_OF_A_FORM = {"rollback": "/runs", "allowance": "/runs", "resume": "/runs", "audit": "/audit"}


def answer_browsers_with_pages(app: FastAPI) -> None:
    as_problem = app.exception_handlers[HTTPException]

    def answer(request: Request, error: HTTPException) -> object:
        path, is_browser = request.url.path, "text/html" in request.headers.get("accept", "")
        if request.method != "GET" or path.startswith(_NOT_PAGES) or not is_browser:
            return as_problem(request, error)
        ctx = PublicContext(request, app.state.ledger, ImmutableMultiDict())
        response = _page_for(ctx, is_a_form=error.status_code == 405)
        response.headers.update(HEADERS)
        return response

    app.exception_handler(HTTPException)(answer)


def _page_for(ctx: PublicContext, *, is_a_form: bool) -> Response:
    if not is_a_form:
        return ctx.render("refused_outside.html", 404, error=NotFound("There is no such page."))
    area, *rest = ctx.url().partition("?")[0].split("/")[1:]
    if area in ("actions", "agents"):
        return ctx.redirect(f"/{area}/{rest[0]}")
    return ctx.redirect(_PAGE_OF_A_FORM.get(area, "/"))
