"""The OpenAPI document: what FastAPI makes of the routes, with the token and the errors."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from .problems import MEDIA_TYPE, Problem

_SCHEMAS = "#/components/schemas/"
_ERRORS = {"4XX": "Refused. See `code`.", "5XX": "Unavailable. Retry."}


class DocumentedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            document = get_openapi(
                title="Safety Ledger",
                summary="Preview, approve, execute once and roll back what agents do to your data.",
                version=version("safety-ledger"),
                routes=self.routes,
            )
            _add_token(document)
            _add_problems(document)
            self.openapi_schema = document
        return self.openapi_schema


def _add_token(document: dict[str, Any]) -> None:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"token": []}] if path.startswith("/v1/") else []


def _add_problems(document: dict[str, Any]) -> None:
    problem = Problem.model_json_schema(ref_template=_SCHEMAS + "{model}", mode="serialization")
    del problem["$defs"]  # The routes already define these schemas.
    schemas = document["components"]["schemas"]
    schemas["Problem"] = problem
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    content = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            for statuses, description in _ERRORS.items():
                operation["responses"][statuses] = {"description": description, "content": content}
