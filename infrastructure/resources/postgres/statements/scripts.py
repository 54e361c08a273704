"""Vets each statement of an action, including those that only a transaction may have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from .....application.ports.resource import NotPreviewable
from .....domain.errors import InvalidOperation
from ...sql.dialect import POSTGRES, Token
from ...sql.operations import Statement
from ...sql.transactions.script import Script, Step
from .mentions import Mentions
from .placeholders import numbered
from .vetting import SCHEMA_CHANGES, Vetted, allowed_mentions, vet_write

_BEFORE_A_STATEMENT = (";", "begin", "then", "else", "loop")
_NOT_IN_A_BLOCK = {
    "commit", "copy", "discard", "do", "explain", "listen", "load", "lock", "notify", "prepare",
    "reset", "rollback", "set", "show",
}  # fmt: skip


@dataclass(frozen=True)
class VettedStep:
    step: Step
    statement: Vetted
    is_procedural: bool = False
    """A DO or a CALL, which PostgreSQL cannot plan ahead."""


@dataclass(frozen=True)
class VettedScript:
    script: Script
    steps: Sequence[VettedStep]
    has_run: bool = False
    """A client has sent the statements itself, in a session whose temporary tables last."""

    @classmethod
    def already_run(cls, mentions: Mentions, temporary: Collection[str]) -> "VettedScript":
        """Stands for statements that have been sent, whose changes are only to be read."""
        step = VettedStep(Step(Statement("")), Vetted("", [], mentions, False, None))
        return cls(Script([step.step], True, temporary=temporary), [step], has_run=True)

    @cached_property
    def mentions(self) -> Mentions:
        parts = [it.statement.mentions for it in self.steps]
        return parts[0] if len(parts) == 1 else Mentions.of_all(parts)


def vet_script(script: Script) -> VettedScript:
    if not (script.is_transaction or script.steps[0].kind == "schema"):
        return VettedScript(
            script, [VettedStep(it, vet_write(it.statement)) for it in script.steps]
        )
    steps = []
    for step in script.steps:
        with step.named_in_errors():
            steps.append(_vetted(step))
    return VettedScript(script, steps)


def _vetted(step: Step) -> VettedStep:
    if step.kind == "schema":  # See `vet_ddl`.
        return VettedStep(step, Vetted(step.statement.text, [], Mentions(), False, None))
    verb = next(POSTGRES.tokens(step.statement.text)).keyword
    if step.kind == "rows" and verb not in ("do", "call"):
        return VettedStep(step, vet_write(step.statement))
    tokens = list(POSTGRES.tokens(step.statement.text))
    mentions = allowed_mentions(block_in(tokens) if verb == "do" else tokens)
    if "including" in mentions.names:  # LIKE copies defaults and checks, which then run.
        mentions.writes |= {("insert", name) for name in mentions.names}
    text, values = numbered(step.statement, tokens)
    return VettedStep(step, Vetted(text, values, mentions, False, None), step.kind == "rows")


def block_in(tokens: Sequence[Token]) -> list[Token]:
    """A DO block is followed by its words, as a function is, so they must show all that it does."""
    bodies = [it for it in tokens if it.text.startswith("$") and it.kind == "literal"]
    others = [it.value.strip("'") for it in tokens[1:] if it not in bodies]
    if len(bodies) != 1 or others not in ([], ["language", "plpgsql"]):
        raise InvalidOperation("Write a DO block in PL/pgSQL, between dollar quotes.")
    body = list(POSTGRES.tokens(bodies[0].strings()[0]))
    if any(it.keyword == "execute" for it in body):
        raise InvalidOperation("A DO block cannot use EXECUTE, which hides what it runs.")
    for before, token in pairwise(body):
        if before.keyword in _BEFORE_A_STATEMENT and not token.depth:
            if token.keyword in SCHEMA_CHANGES - {"comment", "security"}:
                raise NotPreviewable(
                    "irreversible",
                    f"{token.value.upper()} cannot be previewed row by row, and cannot be undone.",
                )
            if token.keyword in _NOT_IN_A_BLOCK:
                raise InvalidOperation(f"A DO block cannot use {token.value.upper()}.")
    return body
