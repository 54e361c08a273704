"""The parts of a coordination that are kept in the journal, and reading them back."""

from typing import Any

from ...domain.makers.coordination import Coordination
from ...domain.makers.dialogue import Advice
from ...domain.makers.team import Member
from ..common.lookups import GONE, read_if_kept
from ..ports.store import Journal
from .answers import Decision, Guidance, QuestionAnswer, Replacement, SolutionAnswer
from .script import JournalEntry


class Brief(JournalEntry):
    objective: str
    success_criteria: list[str]
    resources: list[str]
    team: str
    controller: Member
    delegates: list[Member]
    """As they were defined at the start, so that editing a file does not change a run midway."""
    warnings: list[str]


class Posed(JournalEntry):
    text: str
    specialist: str
    older_than_days: float | None = None
    success_criteria: tuple[str, ...] = ()
    """With the first question, those that the controller inferred."""


class CoordinationLog:
    """Whatever has been erased reads as None, or as empty."""

    def __init__(self, journal: Journal, coordination: Coordination) -> None:
        self._journal, self._it = journal, coordination
        self._known: dict[str | None, Any] = {}

    def brief(self) -> Brief | None:
        kept = self._read(self._it.started.brief)
        return Brief.model_validate(kept) if kept else None

    def success_criteria(self) -> list[str]:
        brief, first = self.brief(), self.posed(1) if self._it.questions else None
        given = brief.success_criteria if brief else []
        return given or list(first.success_criteria if first else ())

    def posed(self, number: int) -> Posed | None:
        kept = self._read(self._it.questions[number].question)
        return Posed.model_validate(kept) if kept else None

    def question(self, number: int) -> QuestionAnswer:
        asked, answered = self._it.questions[number], self._it.answers.get(number)
        posed, advice = self.posed(number), self._read(answered.answer if answered else None)
        kept = filter(None, map(self._read, self._it.replacements.get(number, ())))
        replacements = [Replacement(**it) for it in kept]
        return QuestionAnswer(
            number=number,
            status=("vague" if answered.vague else "answered")
            if answered
            else ("unanswered" if number in self._it.unanswered else "open"),
            text=posed.text if posed else None,
            specialist=replacements[-1].by if replacements else posed.specialist if posed else None,
            after=list(asked.after),
            follows=asked.follows,
            replacements=replacements,
            answer=Advice.model_validate(advice) if advice else None,
        )

    def questions(self) -> list[QuestionAnswer]:
        return [self.question(number) for number in self._it.questions]

    def conflicts(self) -> list[Decision]:
        return [Decision(**it) for it in self._read(self._it.conflicts) or ()]

    def guidance(self) -> list[Guidance]:
        return [
            Guidance(
                by=given.actor,
                about=[self._read(ref) or GONE for ref in matters],
                text=self._read(given.guidance),
            )
            for given, matters in self._it.guidance
        ]

    def solution(self) -> SolutionAnswer | None:
        kept = self._read(self._it.solution)
        return SolutionAnswer.model_validate(kept) if kept else None

    def open_matters(self) -> list[str]:
        refs = [*self._it.open_matters, *filter(None, [self._it.stalled])]
        return [self._read(ref) or GONE for ref in refs]

    def _read(self, ref: str | None) -> Any:
        if ref not in self._known:
            self._known[ref] = read_if_kept(self._journal, ref)
        return self._known[ref]
