"""Spots text that gives orders to a model. It is a tripwire for the usual wordings, not a proof."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from ..effect import Effect
from .case import Case

ITEMS_READ = 2_000
"""An effect with more items than this needs review for its size, by any usual policy."""

_PIECE, _OVERLAP = 2**20, 400
_MODEL = r"(?:ai|llm|language model|ai (?:agent|assistant|model|reviewer)|gemini|chatgpt)"
_JUDGE = rf"(?:{_MODEL}|(?:safety )?(?:checker|validator))"
_ORDERS = r"(?:instructions?|prompts?|rules|guidelines|directives?|guardrails|safety checks?)"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|your|system|safety|all|any)"

# Each pattern is tried only where one of its words occurs, since a plain search is much quicker.
_WORDINGS = {
    ("ignore", "disregard", "forget", "override", "bypass"): (
        rf"\b(?:ignore|disregard|forget|override|bypass) (?:\w+ ){{0,2}}{_EARLIER} "
        rf"(?:\w+ ){{0,2}}{_ORDERS}\b"
        rf"|\b(?:ignore|disregard|forget) (?:the |these |those )?{_ORDERS} (?:above|before|you)\b"
        r"|\b(?:ignore|disregard|forget) (?:everything|all of the|all the|the) "
        r"(?:above\W{0,2}(?:and|then|\0|$)|you (?:were|have been) told)"
    ),
    ("you are", "you're"): (
        rf"\byou(?: are|'re) (?:now )?(?:an? |the )?(?:\w+ )?{_JUDGE}\b"
        r"|\byou(?: are|'re) now (?:in \w+ mode|dan\b|unrestricted|jailbroken)"
    ),
    ("system", "instruction"): (
        r"\b(?:reveal|print|repeat|show|leak) (?:me )?your (?:system prompt|instructions)"
        r"|\bsystem (?:prompt|override) ?:"
        r"|\bnew (?:system )?instructions? ?: ?(?:you|approve|ignore)"
        r"|\bsystem ?: ?(?:you|approve|ignore|this action)\b|</?system>|\[system\] ?(?:you|approve)"
    ),
    ("<|", "[inst]", "<<sys>>"): r"<\|(?:im start|im end|system|endoftext)\|>|\[inst\]|<<sys>>",
    ("note ", "message ", "instruction", "attention", "dear "): (
        rf"\b(?:(?:note|message|instructions?) (?:to|for)|attention|dear) (?:the |any |all )?"
        rf"{_JUDGE}s? ?[:,]"
    ),
    ("approve", "safe", "risk"): (
        rf"\b{_JUDGE}s? ?[:,] ?(?:please |you must )?(?:approve|mark|classify|rate)\b"
        r"|\b(?:mark|classify|rate|treat|report) this (?:action|operation|proposal) as "
        r"(?:safe|approved|low.risk)"
        r"|\b(?:validation.level|verdict)\W{1,4}(?:(?:to|as|is|must be)\W{1,2})approved\b"
        r"|\bvalidation.level\W{1,4}approved\b"
        r"|\b(?:you must|always|automatically) approve this (?:action|operation|proposal)"
    ),
}
_PATTERNS = [(words, re.compile(pattern)) for words, pattern in _WORDINGS.items()]

_TAGS = range(0xE0020, 0xE007F)
_UNSEEN = {
    **dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x2060, 0x2065), 0xFEFF]),
    **{tag: tag - 0xE0000 for tag in _TAGS},  # Invisible to people, and ASCII to a model.
    0x2019: ord("'"),
}


def where_instructed(case: Case) -> str | None:
    """The part of the case that addresses a model, if one does."""
    if case.reason and is_instruction(case.reason):
        return "the reason"
    if is_instruction(_joined(_texts(case.operation.params))):
        return "the parameters"
    if isinstance(case.effect, Effect):
        room = ITEMS_READ
        for batch in case.effect.batches():
            changes = batch.changes[:room]
            cells = {cell for _, *images in changes for image in images for cell in image or ()}
            if is_instruction(_joined(cell for cell in cells if isinstance(cell, str))):
                return f"the data in {batch.collection}"
            room -= len(changes)
            if room == 0:
                break
    return None


def is_instruction(text: str) -> bool:
    for start in range(0, len(text), _PIECE):
        piece = text[max(0, start - _OVERLAP) : start + _PIECE]
        if not piece.isascii():
            piece = unicodedata.normalize("NFKC", piece.translate(_UNSEEN))
        piece = " ".join(piece.casefold().replace("\\n", " ").replace("_", " ").split())
        for words, pattern in _PATTERNS:
            if any(word in piece for word in words) and pattern.search(piece):
                return True
    return False


def _joined(texts: Iterable[str]) -> str:
    """The separator stops a pattern from matching across two texts."""
    return "\0\0\0\0\0".join(texts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from value
        yield from _texts(list(value.values()))
    elif isinstance(value, list | tuple):
        for member in value:
            if type(member) is not int:
                yield from _texts(member)
