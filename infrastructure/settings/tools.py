"""An HTTP tool, as the settings declare it under `[tools.RESOURCE.TOOL]`."""

import re
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from .table import strings_in

PLACEHOLDER = re.compile(r"(?P<secret>\$)?\{(?P<name>[A-Za-z_][\w-]*(?:\.[\w-]+)*)\}")
"""`${NAME}` is from the environment. `{name}` is a parameter, `{before.x}` or `{result.x}`."""

_ORIGIN = re.compile(r"(?:https?://)?(?:[^/?#{}$]|\$\{\w+\})+(?=/|\?|$)")
_ROUTING_HEADERS = {"host", "forwarded", "x-forwarded-host"}


class RequestTemplate(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    url: str
    query: dict[str, JsonValue] = {}
    headers: dict[str, str] = {}
    body: JsonValue = None
    """Sent as JSON."""

    @field_validator("method", mode="before")
    @classmethod
    def _in_any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        if not url.startswith(("http://", "https://", "${")):
            raise ValueError("must start with http://, https:// or a ${VARIABLE}")
        origin = _ORIGIN.match(url)
        if origin is None or origin[0] in ("http:", "https:"):
            raise ValueError("must have a fixed host: a parameter can only follow a / or ?")
        return url

    @field_validator("headers")
    @classmethod
    def _cannot_reroute(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if name.lower() in _ROUTING_HEADERS and any(names_in(value)):
                raise ValueError(f"'{name}' cannot hold a parameter")
        return headers

    def names(self) -> set[str]:
        return set(names_in([self.url, self.query, self.headers, self.body]))


class HttpTool(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    description: str = ""
    parameters: dict[str, JsonValue] = {}
    """A JSON Schema for the arguments. `additionalProperties` defaults to false."""
    request: RequestTemplate
    before: RequestTemplate | None = None
    """Reads the state that the call changes."""
    compensate: RequestTemplate | None = None
    ignore: tuple[str, ...] = ()
    """Fields of that state which change by themselves, such as a version."""
    destructive: bool | None = None
    """Whether it counts as a delete. By default, a DELETE request does."""
    timeout_seconds: float = Field(default=30, gt=0, le=300)

    @property
    def schema_of_arguments(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": False, **self.parameters}

    @property
    def is_destructive(self) -> bool:
        return self.request.method == "DELETE" if self.destructive is None else self.destructive

    @property
    def fields_sent_back(self) -> set[str]:
        """The fields of the earlier state that the compensation sends. "" is all of them."""
        paths = (
            f"{name}.".split(".") for name in (self.compensate.names() if self.compensate else ())
        )
        return {path[1] for path in paths if path[0] == "before"}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        from jsonschema import Draft202012Validator, SchemaError

        try:
            Draft202012Validator.check_schema(self.schema_of_arguments)
        except SchemaError as error:
            raise ValueError(f"parameters is not a JSON Schema: {error.message}") from None
        if self.before and self.before.method != "GET":
            raise ValueError("before runs without approval, so it must be a GET")
        declared = set(self.schema_of_arguments.get("properties", ()))
        if clash := declared & {"before", "result"}:
            raise ValueError(f"a parameter cannot be called '{clash.pop()}'")
        later = declared | ({"before"} if self.before else set())
        known = {"before": declared, "request": later, "compensate": later | {"result"}}
        for part, names in known.items():
            template: RequestTemplate | None = getattr(self, part)
            for name in sorted(template.names() if template else ()):
                if name.partition(".")[0] not in names:
                    raise ValueError(f"{part} uses {{{name}}}, which is not among {sorted(names)}")
        self._require_all_sent(declared)
        return self

    @property
    def sends_the_rest(self) -> bool:
        """Whether arguments that the request does not place make up its body."""
        return self.request.method in ("POST", "PUT", "PATCH") and self.request.body is None

    def _require_all_sent(self, declared: set[str]) -> None:
        """A reviewer approves the arguments, so none may be dropped on the way."""
        if self.sends_the_rest:
            return
        templates = filter(None, (self.request, self.before, self.compensate))
        used = {name.partition(".")[0] for template in templates for name in template.names()}
        if unused := sorted(declared - used):
            raise ValueError(
                f"no request uses the parameter '{unused[0]}'. Place it as {{{unused[0]}}}"
            )
        if self.schema_of_arguments["additionalProperties"] is not False:
            raise ValueError("additionalProperties would be accepted and never sent")


def names_in(template: Any) -> Iterator[str]:
    for text in strings_in(template):
        yield from (it["name"] for it in PLACEHOLDER.finditer(text) if not it["secret"])
