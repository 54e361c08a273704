"""Every error as RFC 9457 `application/problem+json`."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ...application.messages.answers import ActionAnswer
from ...domain.action import Action
from ...domain.errors import InvalidRequest, LedgerError, NotFound

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    action: ActionAnswer | None = None


def problem(
    error: LedgerError, action: ActionAnswer | None = None, status: int | None = None
) -> Response:
    status = status or error.http_status
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        code=error.code,
        detail=error.detail.encode(errors="replace").decode(),
        action=action,
    )
    headers = {}
    if error.retry_after or status in (429, 503):
        headers["Retry-After"] = str(error.retry_after or 5)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    text = body.model_dump_json(exclude=None if action else {"action"})
    return Response(text, status, headers, MEDIA_TYPE)


def answer_errors_as_problems(app: FastAPI) -> None:
    app.exception_handler(LedgerError)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(400)(_unreadable)
    app.exception_handler(HTTPException)(_unrouted)
    app.exception_handler(Exception)(_internal_error)


def _refused(request: Request, error: LedgerError) -> Response:
    if isinstance(error.action, Action):
        return problem(error, request.app.state.ledger.actions.present(error.action))
    return problem(error)


def _malformed(_: Request, error: RequestValidationError) -> Response:
    return problem(InvalidRequest("; ".join(map(_fault, error.errors()[:5])) + "."))


def _unreadable(_: Request, error: HTTPException) -> Response:
    return problem(InvalidRequest(f"The body is not JSON in UTF-8: {error.__cause__}."))


def _unrouted(request: Request, error: HTTPException) -> Response:
    kind = NotFound if error.status_code == 404 else InvalidRequest
    detail = f"There is no route {request.method} {request.url.path[:200]}. See /openapi.json."
    response = problem(kind(detail), status=error.status_code)
    if error.status_code == 405:  # The router names the methods of the first route alone.
        near = (it for it in request.app.routes if it.matches(request.scope)[0] is Match.PARTIAL)
        methods = sorted({method for route in near for method in route.methods})
        response.headers["Allow"] = ", ".join(methods or ["GET", "HEAD"])  # Or a static file.
    return response


def _internal_error(_: Request, error: Exception) -> Response:
    return problem(LedgerError("The ledger met an internal error. Its log has the details."))


def _fault(fault: dict[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"The body is not valid JSON: {fault['ctx']['error']} at character {fault['loc'][1]}"
    where = ".".join(
        json.dumps(p)[1:-1][:80] if isinstance(p, str) else str(p) for p in fault["loc"][1:]
    )
    return f"{where or 'The body'}: {fault['msg'].removeprefix('Value error, ')}"
