"""The `[notifications]` table of the settings."""

import base64
from collections.abc import Callable
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from .table import Table

Subject = Literal["waiting", "unknown", "trigger", "freeze", "rollback", "recorded"]

MIN_SECRET_BYTES = 24


def checked_url(url: str) -> str:
    """No error quotes the URL, since Slack's is a secret."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ValueError("must be an http:// or https:// address with no spaces")
    return url


def key_in(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise ValueError(
            f"must be whsec_ and at least {MIN_SECRET_BYTES} bytes in base64. Make one with "
            '`echo "whsec_$(openssl rand -base64 32)"`'
        )
    return key


def _console_url(url: str) -> str:
    if set(checked_url(url)) & set("?#|<>"):
        raise ValueError("must be the console's address alone, such as https://ledger.example.com")
    return url.rstrip("/")


def _unless_variable(check: Callable[[str], object]) -> AfterValidator:
    def validate(value: SecretStr) -> SecretStr:
        if "${" not in value.get_secret_value():
            check(value.get_secret_value().strip())
        return value

    return AfterValidator(validate)


def in_any_case(word: object) -> object:
    return word.strip().lower() if isinstance(word, str) else word


class Destination(Table):
    url: Annotated[SecretStr, _unless_variable(checked_url)]
    format: Annotated[Literal["webhook", "slack"], BeforeValidator(in_any_case)] = "webhook"
    secret: Annotated[SecretStr, _unless_variable(key_in)] | None = None
    about: tuple[Subject, ...] = Field(default=get_args(Subject), min_length=1)
    principal: str | None = Field(default=None, min_length=1, max_length=80)
    """The person whom it is for. It is then told only what they may see."""
    timeout_seconds: float = Field(default=15, gt=0, le=25)

    @model_validator(mode="after")
    def _is_signed(self) -> Self:
        if self.format == "webhook" and self.secret is None:
            raise ValueError(
                'a webhook needs a secret to sign with. For Slack, set format = "slack"'
            )
        return self


class NotificationSettings(Table):
    model_config = ConfigDict(str_strip_whitespace=True)

    console_url: Annotated[str, AfterValidator(_console_url)] = "http://127.0.0.1:8700"
    """Where people reach the console. Every link starts with it."""
    give_up_hours: float = Field(default=72, gt=0, le=24 * 366)
    """A notice that is this old is dropped."""
    to: dict[Annotated[str, Field(pattern=r"^[\w .-]{1,64}$")], Destination] = Field(default={})
