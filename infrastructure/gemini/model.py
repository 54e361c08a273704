"""Asks Gemini for a reply that validates against a model."""

import os
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ...application.ports.model import Model, ModelFailed, Shape
from ...domain.plain_data import explain
from ..settings.gemini import GeminiSettings

if TYPE_CHECKING:
    from google.genai import Client
    from google.genai.types import GenerateContentResponse

_SHORTEST_DEADLINE_SECONDS = 10
"""The service refuses a request that asks for less."""

_ADVICE = {
    400: "Check GEMINI_API_KEY, and gemini.thinking_level in the settings.",
    401: "Check GEMINI_API_KEY.",
    403: "Check GEMINI_API_KEY.",
    404: "Set gemini.model in the settings to a model that is still served.",
    429: "The key's quota is used up for now.",
}


def model_from(settings: GeminiSettings) -> Model | None:
    """None without a key."""
    key = os.environ.get("GEMINI_API_KEY", "").strip()
    base_url = os.environ.get("GOOGLE_GEMINI_BASE_URL", "").strip() or None
    return Gemini(settings, key, base_url) if key else None


class Gemini:
    def __init__(self, settings: GeminiSettings, key: str, base_url: str | None) -> None:
        self._settings, self._key, self._base_url = settings, key, base_url
        self._client: Client | None = None
        self._client_lock = threading.Lock()

    def ask(self, instructions: str, question: str, shape: type[Shape]) -> Shape:
        # The SDK's timeout restarts with each byte, so the overall deadline is kept here.
        reply = Future[str]()

        def call() -> None:
            try:
                reply.set_result(_whole_text(self._generate(instructions, question, shape)))
            except Exception as error:
                reply.set_exception(ModelFailed(self._cause_of(error)))

        threading.Thread(target=call, name="gemini", daemon=True).start()
        try:
            return shape.model_validate_json(reply.result(self._settings.timeout_seconds))
        except TimeoutError:
            raise ModelFailed(self._too_slow()) from None
        except ValidationError as error:
            raise ModelFailed(f"Gemini's reply is malformed ({explain(error)}).") from None

    def _generate(
        self, instructions: str, question: str, shape: type[Shape]
    ) -> "GenerateContentResponse":
        client = self._lazy_client()
        from google.genai import types

        level = self._settings.thinking_level
        thinking = None
        if level != "unset":
            thinking = types.ThinkingConfig(thinking_level=types.ThinkingLevel(level.upper()))
        return client.models.generate_content(
            model=self._settings.model,
            contents=question,
            config=types.GenerateContentConfig(
                system_instruction=instructions,
                response_mime_type="application/json",
                response_json_schema=shape.model_json_schema(),
                thinking_config=thinking,
                automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            ),
        )

    def _lazy_client(self) -> "Client":
        with self._client_lock:
            if self._client is None:
                from google.genai import Client, types

                seconds = max(self._settings.timeout_seconds, _SHORTEST_DEADLINE_SECONDS)
                options = types.HttpOptions(base_url=self._base_url, timeout=int(seconds * 1_000))
                # Without vertexai=False, an environment variable could redirect the data.
                self._client = Client(vertexai=False, api_key=self._key, http_options=options)
            return self._client

    def _cause_of(self, error: Exception) -> str:
        if isinstance(error, ModelFailed):
            return str(error)
        if "Timeout" in type(error).__name__:
            return self._too_slow()
        if isinstance(code := getattr(error, "code", None), int):
            said = self._redacted(getattr(error, "message", None) or "no message")
            return f"Gemini answered with error {code} ({said}). {_ADVICE.get(code, '')}".strip()
        if isinstance(error, ValueError | TypeError | AttributeError):
            return f"Gemini's reply is malformed, or its settings are ({type(error).__name__})."
        return f"Gemini could not be reached ({type(error).__name__}: {self._redacted(error)})."

    def _too_slow(self) -> str:
        return (
            f"Gemini did not answer within {self._settings.timeout_seconds:g} seconds. Raise "
            "gemini.timeout_seconds in the settings, or lower gemini.thinking_level."
        )

    def _redacted(self, said: object) -> str:
        """This goes on the record, so it is short, printable and without the key."""
        text = str(said)
        for spelling in (self._key, repr(self._key)[1:-1]):
            text = text.replace(spelling, "…")
        return "".join(char if char.isprintable() else " " for char in text[:200])


def _whole_text(response: "GenerateContentResponse") -> str:
    """The SDK does not raise for a blocked, empty or truncated reply."""
    if response.prompt_feedback and (blocked := response.prompt_feedback.block_reason):
        raise ModelFailed(f"Gemini refused the question ({blocked.name[:40]!a}).")
    if not response.candidates:
        raise ModelFailed("Gemini's reply is empty.")
    candidate = response.candidates[0]
    ending = candidate.finish_reason.name[:40] if candidate.finish_reason else "no reason given"
    if ending in ("MAX_TOKENS", "no reason given"):
        raise ModelFailed(f"Gemini's reply was cut short ({ending}).")
    if ending != "STOP":
        raise ModelFailed(f"Gemini refused to finish its reply ({ending!a}).")
    parts = candidate.content.parts if candidate.content else None
    text = "".join(part.text for part in parts or () if part.text and not part.thought)
    if not text.strip():
        raise ModelFailed("Gemini's reply is empty.")
    return text
