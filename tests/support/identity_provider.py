"""A real OpenID Connect provider on loopback, which can also be made to misbehave."""

import base64
import hashlib
import threading
import warnings
from contextlib import contextmanager
from operator import attrgetter

import flask
import httpx2
import pytest
from authlib.oauth2 import OAuth2Request
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

with warnings.catch_warnings(record=True):
    import oidc_provider_mock

ITS_WARNINGS = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:authlib.oidc.core.grants",
    "ignore::DeprecationWarning:oidc_provider_mock",
)


class Provider:
    def __init__(self):
        self.app, self._challenges = oidc_provider_mock.app(require_nonce=True), {}
        self.rewrites = {}
        """By path, a function from the JSON that would be sent to what is sent instead."""
        self.app.before_request(self._require_pkce)
        self.app.after_request(self._note_challenge)
        self.app.after_request(self._rewrite)
        self.server = make_server("127.0.0.1", 0, self.app, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def set_user(self, subject, **claims):
        httpx2.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()

    def register(self, *redirect_urls):
        body = {"redirect_uris": redirect_urls}
        client = httpx2.post(f"{self.url}/oauth2/clients", json=body).json()
        return client["client_id"], client["client_secret"]

    def _note_challenge(self, response):
        if code := httpx2.URL(response.location or "").params.get("code"):
            assert flask.request.args["code_challenge_method"] == "S256"
            self._challenges[code] = flask.request.args["code_challenge"]
        return response

    def _require_pkce(self):
        """The package does not check this itself."""
        if flask.request.path != "/oauth2/token":
            return None
        form = flask.request.form
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proven = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        return (
            None if proven == self._challenges[form["code"]] else ({"error": "invalid_grant"}, 400)
        )

    def _rewrite(self, response):
        rewrite = self.rewrites.get(flask.request.path)
        return flask.make_response(rewrite(response.json)) if rewrite else response


@contextmanager
def running_provider():
    with pytest.MonkeyPatch.context() as patch:
        _fit_to_authlib(patch)
        provider = Provider()
        thread = threading.Thread(target=provider.server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield provider
        finally:
            provider.server.shutdown()
            thread.join()


def _fit_to_authlib(patch):
    """The package was written for Authlib 1.8. Later ones ask for the same things by new names."""
    for name in ("redirect_uri", "data"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    grant = oidc_provider_mock._app.OpenIDCode
    for name, answer in {
        "resolve_client_private_key": lambda it: RSAKey.import_key(it["key"]),
        "get_client_algorithm": lambda it: it["alg"],
        "get_client_claims": lambda it: {"iss": it["iss"]},
    }.items():
        patch.setattr(grant, name, lambda self, _, answer=answer: answer(self.get_jwt_config(None)))
