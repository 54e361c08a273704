"""A server's log: one line for each record, with IDs, and with no secrets or contents."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ...domain.errors import InvalidSettings

FIELDS = ("position", "run_id", "action_id", "principal", "method", "route", "status", "seconds")
"""What a record may carry in `extra`. Anything else is left out."""

_TRUSTED = ("safety_ledger", "uvicorn")


class LogSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SAFETY_LEDGER_LOG_", env_ignore_empty=True)

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["json", "text"] | None = None
    """By default, text at a terminal and JSON anywhere else."""

    @field_validator("*", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


def log_config() -> dict[str, Any]:
    """For `logging.config.dictConfig`, which uvicorn calls in each worker."""
    try:
        settings = LogSettings()
    except ValidationError as error:
        fault = error.errors()[0]
        name = f"SAFETY_LEDGER_LOG_{str(fault['loc'][0]).upper()}"
        raise InvalidSettings(f"{name} cannot be used: {fault['msg']}.") from None
    as_text = settings.format == "text" if settings.format else sys.stderr.isatty()
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"lines": {"()": f"{__name__}.Lines", "as_text": as_text}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "lines"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "safety_ledger": {"level": settings.level.upper()},
            # Uvicorn's debug lines show URLs.
            "uvicorn": {"level": "INFO" if settings.level == "debug" else settings.level.upper()},
        },
    }


class Lines(logging.Formatter):
    def __init__(self, *, as_text: bool = False) -> None:
        super().__init__()
        self._as_text = as_text

    def format(self, record: logging.LogRecord) -> str:
        # A library's arguments can be anything: a statement, a row, a URL with its password.
        trusted = record.name.partition(".")[0] in _TRUSTED
        head = {
            "time": f"{datetime.fromtimestamp(record.created, UTC):%FT%T.%fZ}",
            "level": record.levelname.lower(),
            "message": (record.getMessage() if trusted else _pattern(record)).strip(),
        }
        rest = {name: it for name in FIELDS if (it := getattr(record, name, None)) is not None}
        if record.exc_info and record.exc_info[1]:
            rest["errors"] = _causes(record.exc_info[1])
        if self._as_text:
            pairs = (f"{name}={json.dumps(it, default=str)}" for name, it in rest.items())
            return " ".join((*head.values(), *pairs))
        return json.dumps({**head, "logger": record.name, **rest}, default=str)


def _pattern(record: logging.LogRecord) -> str:
    """The unformatted message. With no arguments it may hold data, so only its source is given."""
    if record.args and isinstance(record.msg, str):
        return record.msg
    return f"A message from {record.name}, at {record.filename}:{record.lineno}"


def _causes(error: BaseException | None) -> list[dict[str, Any]]:
    """Exception types and stacks. Messages are left out, since a driver's can quote rows."""
    causes: list[dict[str, Any]] = []
    while error is not None and len(causes) < 10:
        frames = traceback.extract_tb(error.__traceback__)
        causes.append(
            {
                "type": f"{type(error).__module__}.{type(error).__qualname__}",
                "stack": [f"{it.filename}:{it.lineno} in {it.name}" for it in frames[-20:]],
            }
        )
        grouped = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = grouped or error.__cause__ or error.__context__
    return causes
