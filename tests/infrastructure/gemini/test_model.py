"""What the service takes and how it fails, through the real SDK."""

from typing import Literal

import pytest
from google.genai.types import ThinkingLevel
from pydantic import BaseModel, Field, ValidationError

from safety_ledger.application.ports.model import ModelFailed
from safety_ledger.infrastructure.gemini import model
from safety_ledger.infrastructure.settings.gemini import GeminiSettings
from support.gemini_server import GeminiServer, answer, error


class Part(BaseModel):
    kind: Literal["part"]
    maximum: int = Field(ge=1, le=9)


class Parts(BaseModel):
    first: Part = Field(description="The one to start with.")
    others: list[Part] | None = Field(default=None, max_length=2)


PART = {"kind": "part", "maximum": 9}


@pytest.fixture
def gemini(monkeypatch):
    with GeminiServer(monkeypatch) as server:
        server.reply = answer({"first": PART})
        yield server


def ask(**settings):
    return model.model_from(GeminiSettings(**settings)).ask("Choose.", "Which?", Parts)


def test_bounds_are_sent_as_words(gemini):
    assert ask().first.maximum == 9
    sent = gemini.asked[0].body["generationConfig"]["responseJsonSchema"]
    part = sent["$defs"]["Part"]["properties"]
    assert part["kind"]["enum"] == ["part"]
    assert part["maximum"]["description"] == "At least: 1. At most: 9."
    assert sent["properties"]["others"]["anyOf"][0]["description"] == "Most items: 2."
    assert sent["properties"]["first"]["description"] == "The one to start with."


@pytest.mark.parametrize(
    ("reply", "place"),
    [({"first": PART, "others": [PART] * 3}, "others"), ({"first": PART | {"maximum": 10}}, "max")],
)
def test_bounds_are_checked_on_the_reply(gemini, reply, place):
    gemini.reply = answer(reply)
    with pytest.raises(ModelFailed, match=f"malformed.*{place}"):
        ask()


def test_a_busy_service_is_asked_again_after_growing_pauses_or_its_own(gemini, monkeypatch):
    pauses, good = [], gemini.reply
    monkeypatch.setattr(model.time, "sleep", pauses.append)
    for first in (error(503, "Overloaded"), error(429, "Slow down", "7.2s")):
        replies = iter([first, error(500, "Oops"), good])
        gemini.reply = lambda _, replies=replies: next(replies)
        assert ask().first.kind == "part"
    assert pauses[0] < pauses[1] < 1
    assert pauses[2] == 8


def test_a_pause_that_the_deadline_has_no_room_for_is_left_to_the_caller(gemini):
    gemini.reply = error(429, "Slow down", "3600s")
    with pytest.raises(ModelFailed) as failure:
        ask()
    assert (failure.value.retry_after, len(gemini.asked)) == (3600, 1)


def test_the_thinking_levels_are_those_of_the_installed_sdk(gemini):
    levels = [it.value for it in ThinkingLevel if it != ThinkingLevel.THINKING_LEVEL_UNSPECIFIED]
    for level in levels:
        ask(thinking_level=level.title())
    sent = [it.body["generationConfig"]["thinkingConfig"] for it in gemini.asked]
    assert [level for it in sent for level in it.values()] == levels
    with pytest.raises(ValidationError, match=f"one of .*{levels[-1].lower()}"):
        GeminiSettings(thinking_level="deep")
