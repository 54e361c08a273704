"""Asks Gemini for a reply that validates against a model."""

import math
import os
import random
import re
import threading
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ...application.ports.model import Model, ModelFailed, Shape
from ...domain.plain_data import explain
from ..settings.gemini import GeminiSettings
from .schema import for_gemini

if TYPE_CHECKING:
    from google.genai import Client
    from google.genai.types import GenerateContentResponse

_SHORTEST_DEADLINE_SECONDS = 10
"""The service refuses a request that asks for less."""

PAUSES = (1.0, 3.0)
"""Seconds before each further try. The SDK's own retries heed no deadline and no `retryDelay`."""
_BUSY = (408, 429, 500, 502, 503, 504, 529)
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d{1,6}(?:\.\d+)?)s'")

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
        deadline = time.monotonic() + self._settings.timeout_seconds
        for pause in PAUSES:
            try:
                return self._ask_once(instructions, question, shape, deadline)
            except ModelFailed as failure:
                if failure.retry_after is None:
                    raise
                asked_for = failure.retry_after if failure.retry_after > 1 else 0
                wait = max(pause * random.uniform(1, 1.25), asked_for)
                # At least half of the time that is left should go to the question.
                if time.monotonic() + 2 * wait >= deadline:
                    raise
                time.sleep(wait)
        return self._ask_once(instructions, question, shape, deadline)

    def _ask_once(
        self, instructions: str, question: str, shape: type[Shape], deadline: float
    ) -> Shape:
        # The SDK's timeout restarts with each byte, so the overall deadline is kept here.
        reply = Future[str]()

        def call() -> None:
            try:
                reply.set_result(_whole_text(self._generate(instructions, question, shape)))
            except Exception as error:
                reply.set_exception(self._failure_for(error))

        threading.Thread(target=call, name="gemini", daemon=True).start()
        try:
            return shape.model_validate_json(reply.result(deadline - time.monotonic()))
        except TimeoutError:
            raise self._too_slow() from None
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
                response_json_schema=for_gemini(shape.model_json_schema()),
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

    def _failure_for(self, error: Exception) -> ModelFailed:
        kind = type(error).__name__
        if isinstance(error, ModelFailed):
            return error
        if "Timeout" in kind:
            return self._too_slow()
        if isinstance(code := getattr(error, "code", None), int):
            said = self._redacted(getattr(error, "message", None) or "no message")
            delay = _RETRY_DELAY.search(str(getattr(error, "details", "")))
            seconds = max(1, math.ceil(float(delay[1]))) if delay else 1
            return ModelFailed(
                f"Gemini answered with error {code} ({said}). {_ADVICE.get(code, '')}".strip(),
                retry_after=seconds if code in _BUSY else None,
            )
        if isinstance(error, ValueError | TypeError | AttributeError):
            return ModelFailed(f"Gemini's reply is malformed, or its settings are ({kind}).")
        return ModelFailed(
            f"Gemini could not be reached ({kind}: {self._redacted(error)}).", retry_after=1
        )

    def _too_slow(self) -> ModelFailed:
        return ModelFailed(
            f"Gemini did not answer within {self._settings.timeout_seconds:g} seconds. Raise "
            "gemini.timeout_seconds in the settings, or lower gemini.thinking_level.",
            retry_after=1,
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
