"""An OpenID Connect provider, through Authlib: the authorization code flow, with PKCE.

Its metadata and keys are fetched for each sign-in. Those are rare, a new key then works at once,
and a provider that is down is noticed before the browser is sent there.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from joserfc.errors import JoseError

from ..application.ports.identity_provider import Challenge, Person, ProviderUnavailable
from ..domain.errors import ResourceUnavailable, Unauthenticated
from .settings.console import DISCOVERY, OidcSettings, is_protected
from .settings.environment import with_variables

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class _Client(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    client_cls = OAuth2Client


class OidcProvider:
    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings

    def address_for(self, challenge: Challenge) -> str:
        with self._client() as client:
            request = client.create_authorization_url(
                challenge.redirect_url,
                state=challenge.state,
                nonce=challenge.nonce,
                code_verifier=challenge.code_verifier,
            )
        return str(request["url"])

    def person_for(self, code: str, challenge: Challenge) -> Person:
        wanted = self._settings.name_claim, self._settings.groups_claim
        with self._client() as client:
            token = client.fetch_access_token(
                challenge.redirect_url, code=code, code_verifier=challenge.code_verifier
            )
            if (proven := client.parse_id_token(token, challenge.nonce)) is None:
                raise Unauthenticated("The identity provider sent no ID token.")
            claims = dict(proven)
            is_whole = all(_claim(claims, name) is not None for name in wanted)
            if not is_whole and "userinfo_endpoint" in client.server_metadata:
                claims = dict(client.userinfo(token={**token, "userinfo": proven})) | claims
        return Person(claims["iss"], str(claims["sub"]), self._name(claims), self._groups(claims))

    def _name(self, claims: Mapping[str, Any]) -> str:
        claim = self._settings.name_claim
        if not isinstance(name := _claim(claims, claim), str) or not name.isprintable() or not name:
            raise Unauthenticated(
                f"The identity provider sent no name in '{claim}'. An admin should check "
                "name_claim and scopes in [console.oidc]."
            )
        if claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Unauthenticated("Verify your email address with the identity provider first.")
        return name.strip()

    def _groups(self, claims: Mapping[str, Any]) -> frozenset[str]:
        claim = self._settings.groups_claim
        groups = _claim(claims, claim)
        if groups is None and claim in claims.get("_claim_names", ()):
            raise Unauthenticated(
                "You are in more groups than the identity provider will list. An admin should "
                "have it send only those that are assigned to this application."
            )
        listed = groups if isinstance(groups, list | dict) else [groups]
        return frozenset(it for it in listed if isinstance(it, str) and it.isprintable())

    @contextmanager
    def _client(self) -> Iterator[_Client]:
        try:
            yield self._discovered()
            return
        except (AuthlibBaseError, JoseError) as error:
            said = ": ".join(str(it) for it in (error.error, error.description) if it)
            raise Unauthenticated(
                f"The sign-in was not accepted ({said[:200].rstrip('.')}). Try again, and if this "
                "stays, an admin should check [console.oidc]."
            ) from None
        except httpx2.HTTPStatusError as error:
            cause = f"it answered {error.response.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = f"it did not answer ({str(error) or type(error).__name__})"
        except (ValueError, KeyError, TypeError, AttributeError):
            cause = "its answer is not OpenID Connect"
        raise self._unavailable(cause)

    def _discovered(self) -> _Client:
        settings, secret = self._settings, self._secret()
        reply = httpx2.get(settings.issuer + DISCOVERY, timeout=settings.timeout_seconds)
        metadata = reply.raise_for_status().json()
        if metadata["issuer"].rstrip("/") != settings.issuer:
            raise self._unavailable(f"it calls itself {metadata['issuer'][:200]}")
        endpoints = [metadata[it] for it in _ENDPOINTS] + [metadata.get("userinfo_endpoint")]
        if not all(is_protected(it) for it in endpoints if it is not None):
            raise self._unavailable("it names an endpoint that has no TLS")
        options = {
            "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
            "code_challenge_method": "S256",
            "timeout": settings.timeout_seconds,
        }
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if secret and "client_secret_basic" not in methods:
            options["token_endpoint_auth_method"] = "client_secret_post"
        client = _Client(
            FrameworkIntegration("console"),
            client_id=settings.client_id,
            client_secret=secret,
            client_kwargs=options,
        )
        client.server_metadata.update(metadata)
        return client

    def _secret(self) -> str | None:
        secret = self._settings.client_secret
        try:
            return with_variables(secret.get_secret_value()).strip() if secret else None
        except ResourceUnavailable as error:
            raise self._unavailable(f"client_secret has no value. {error.detail[:-1]}") from None

    def _unavailable(self, cause: str) -> ProviderUnavailable:
        return ProviderUnavailable(
            f"The identity provider at {self._settings.issuer} cannot be used: {cause}. Try again, "
            "or sign in with a token."
        )


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """By its whole name, which can be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(claims[first], rest) if isinstance(claims.get(first), dict) else None
