"""The `[console]` table of the settings."""

from ipaddress import ip_address
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from ...application.messages.requests import Name
from ...domain.account import Entitlement, PersonRole
from ...domain.grant_text import parse_grant
from ...domain.grants import EVERYTHING, Grant
from ...domain.principal import Caller
from .notifications import checked_url, in_any_case
from .table import Table

DISCOVERY = "/.well-known/openid-configuration"


def is_protected(url: str) -> bool:
    """Whether nobody on the network can read or change what goes there."""
    parts = urlsplit(url)
    if parts.scheme == "https" or parts.hostname == "localhost":
        return True
    try:
        return ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _issuer(url: str) -> str:
    if not is_protected(checked_url(url)) or set(url) & set("?#"):
        raise ValueError("must be an https:// address with no query. http:// is only for loopback")
    return url.removesuffix(DISCOVERY).rstrip("/")


def _grant(text: Any) -> Any:
    if not isinstance(text, str):
        raise ValueError('must be a grant in quotes, such as "crm" or "crm:read:customers"')
    try:
        return parse_grant(text.strip())
    except ValueError as error:
        raise ValueError(str(error).rstrip(".")) from None


def _principal(name: str) -> str:
    if Caller.built_in(name):
        raise ValueError(f"'{name}' is built in, so nobody can sign in as it")
    return name


def _by_lower_case(people: dict[str, str]) -> dict[str, str]:
    lowered = {name.lower(): principal for name, principal in people.items()}
    if len(lowered) < len(people):
        raise ValueError("names someone twice, in different cases")
    return lowered


class Group(Table):
    role: Annotated[PersonRole, BeforeValidator(in_any_case)]
    grants: (
        tuple[Annotated[Grant, BeforeValidator(_grant, json_schema_input_type=str)], ...] | None
    ) = None

    @model_validator(mode="after")
    def _says_how_far_it_reaches(self) -> Self:
        if self.role != "admin" and not self.grants:
            raise ValueError('needs grants, such as ["crm"]. For every resource, write ["*"]')
        if self.role == "admin" and self.grants is not None and EVERYTHING not in self.grants:
            raise ValueError(
                'an admin has every resource, so leave grants out or include "*". To limit this '
                "group, make it a reviewer"
            )
        return self

    def entitlement(self, name: str) -> Entitlement:
        grants = self.grants or (EVERYTHING,)
        if self.role == "auditor":
            grants = tuple(it.model_copy(update={"permissions": ("read",)}) for it in grants)
        return Entitlement(self.role, grants, (name,))


class OidcSettings(Table):
    model_config = ConfigDict(str_strip_whitespace=True)

    issuer: Annotated[str, AfterValidator(_issuer)]
    client_id: str = Field(min_length=1)
    client_secret: SecretStr | None = None
    """It may hold `${VARIABLE}`. A public client has none."""
    label: str = Field(default="your organisation", min_length=1, max_length=60)
    scopes: tuple[str, ...] = ("email", "profile")
    """Asked for beside `openid`."""
    name_claim: str = Field(default="email", min_length=1)
    groups_claim: str = Field(default="groups", min_length=1)
    session_hours: float = Field(default=8, gt=0, le=24 * 7)
    """The longest that a change at the provider goes unnoticed."""
    timeout_seconds: float = Field(default=10, gt=0, le=60)
    groups: dict[str, Group] = Field(min_length=1)
    people: Annotated[
        dict[str, Annotated[Name, AfterValidator(_principal)]], AfterValidator(_by_lower_case)
    ] = Field(default={})


class ConsoleSettings(Table):
    oidc: OidcSettings | None = None
