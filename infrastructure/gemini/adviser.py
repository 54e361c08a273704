"""Gemini as the checker's second opinion."""

from dataclasses import dataclass

from ...application.ports.model import Adviser, Model
from ...domain.rules.case import Case
from ...domain.rules.opinion import Opinion
from ...domain.verdict import Verdict
from ..settings.gemini import GeminiSettings
from .model import model_from
from .question import INSTRUCTIONS, question_about


def adviser_from(settings: GeminiSettings) -> Adviser | None:
    """None when there is no model to ask."""
    model = model_from(settings) if settings.second_opinion else None
    return ModelAdviser(model, settings.send_contents) if model else None


@dataclass(frozen=True)
class ModelAdviser:
    model: Model
    with_contents: bool

    def opinion(self, case: Case, verdict: Verdict) -> Opinion:
        question = question_about(case, verdict, with_contents=self.with_contents)
        return self.model.ask(INSTRUCTIONS, question, Opinion)
