"""How many items a sentence allows. It is read in code, so that no model can widen it.

Where a wording is in doubt it is read as a cap, since too low a cap only blocks an action.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

End = Literal["newest", "oldest"]


@dataclass(frozen=True)
class Bounds:
    counts: tuple[int, ...] = ()
    """Each number of items that the sentence states."""
    end: End | None = None
    """The end from which they are taken."""
    has_exception: bool = False
    """As in "all but the latest": it limits the items in a way that no cap can hold."""

    @property
    def total(self) -> int | None:
        return sum(self.counts) if self.counts else None


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: n for n, word in enumerate(_SMALL.split())} | {"single": 1, "both": 2}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 1_000}

_ENDS: dict[str, End] = {"latest": "newest", "newest": "newest", "last": "newest"}
_ENDS |= {"oldest": "oldest", "earliest": "oldest"}
_UNIT = re.compile(
    r"(?:sec(?:ond)?|min(?:ute)?|hour|hr|day|night|week(?:end)?|month|quarter|year|yr|decade|time"
    r"|byte|[kmgt]i?b|(?:kilo|mega|giga)byte|percent|dollar|euro|pound|cent|star|[ap]m"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|spring|summer|autumn|fall|winter"
    r"|january|february|march|april|may|june|july|august|september|october|november|december)s?"
)
# After "last", these name a property of the items, as in "whose last login was in 2019".
_PROPERTIES = _words(
    "name names login logged seen modified updated update edited changed touched used accessed "
    "opened active activity contacted ordered visited"
)
_LINKS = _words("and or to from in into on at as with that which who where for by is are was than")
_BEFORE_A_VALUE = _words(
    "than over under above below least to since before after until by with id ids number no is "
    "are was equals having has have at between"
)
_CAPPING = _words(
    "first top only just max maximum limit delete remove erase purge trash archive move flag update"
)
_SPARING = _words(
    "except excepting excluding exclude keep keeping leave leaving spare sparing preserve "
    "preserving retain retaining skip skipping ignore ignoring besides unless without never not "
    "don't dont"
)
_SPARING_IF_NEXT = _words("but than before apart aside save")
_SPARED = _words("stay stays kept remain remains survive survives alone untouched spared preserved")
_FILLERS = _words("the my our its their for from very only just each a an")
_CLAUSE_ENDS = _words(", ; . and then but")

_ALL = _words("all every each any everything anything whatever everyone")
_PLURALS = _words("people children mail spam stuff")
_NO_PLURALS = _words("is was has as does its this his hers yours ours theirs always plus")
_PLURAL = re.compile(r"[a-z-]+[^su']s")
_TOPICS = _words("about regarding concerning mentioning mention mentions announcing discussing re")
_PREPOSITIONS = _words("from of in for on to with by since after during under at")
_JUST_NOW = "<just now>"
_ARRIVED = (
    r"(?:c[ao]me(?: in)?|arrived|landed|got|received|added|created|made|sent|saved|wrote|written"
    r"|downloaded|uploaded|placed|posted|signed up|registered|joined|appeared|showed up)"
)


def bounds_in(sentence: str) -> Bounds:
    words = _tokens(sentence)
    counts: list[int] = []
    ends: set[End] = set()
    has_exception, at, counted_at = False, 0, -1
    while at < len(words):
        count, end, following = _phrase(words, at)
        clause = _clause_before(words, at)
        is_counted = counted_at >= at - len(clause)
        if words[at] == _JUST_NOW:
            if is_counted:  # As in "the 3 emails that just came in".
                ends.add("newest")
            elif _names_many(clause):
                has_exception = True
            else:
                count, end = 1, "newest"
        elif count is not None and (link := _qualifying(clause, end, is_counted)):
            # "The details of the latest order" may still mean one row, so a person looks.
            has_exception |= not is_counted and link not in _TOPICS and _ALL.isdisjoint(clause)
            has_exception |= _is_excepted(words, at)
            count = None
        if count is not None:
            if _is_excepted(words, _noun_phrase_start(words, at)):
                has_exception = True
            else:
                counted_at = at
                counts.append(count)
                ends.update([end] if end else [])
        at = following
    return Bounds(tuple(counts), ends.pop() if len(ends) == 1 else None, has_exception)


def _tokens(sentence: str) -> list[str]:
    text = unicodedata.normalize("NFKC", sentence).casefold().replace("\u2019", "'")
    text = re.sub(r'"[^"]*"|“[^”]*”|`[^`]*`|(?<!\w)\'[^\']*\'(?!\w)', " quoted ", text)
    text = re.sub(r"\bmost[\s-]+recent(?:ly)?\b", "latest", text)
    text = re.sub(r"\b(?:at most|up to|not? more than|(?:maximum|limit) (?:of|to))\b", "max", text)
    text = re.sub(rf"\b({_TENS.replace(' ', '|')})-", r"\1 ", text)
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    just_now = rf"\bjust (?:been )?{_ARRIVED}\b|\b{_ARRIVED} (?:just now|a (?:moment|second) ago)\b"
    text = re.sub(just_now, f" {_JUST_NOW} ", text)
    return re.findall(rf"{_JUST_NOW}|[#$€£]?\w+(?:[./:@'-]\w+)*%?|[,;.<>=]", text)


def _clause_before(words: Sequence[str], at: int) -> list[str]:
    """Nearest first, and no further back than a phrase could reach."""
    earlier = reversed(words[max(at - 30, 0) : at])
    return list(takewhile(lambda word: word not in _CLAUSE_ENDS, earlier))


def _names_many(words: Sequence[str]) -> bool:
    return any(
        word in _ALL
        or word in _PLURALS
        or (_PLURAL.fullmatch(word) and word not in _NO_PLURALS and not _UNIT.fullmatch(word))
        for word in words
    )


def _qualifying(clause: Sequence[str], end: End | None, is_counted: bool) -> str | None:
    """The word that makes a count describe the items, as in "emails about the latest release"."""
    words = [word for word in clause if word not in _FILLERS or word in _PREPOSITIONS]
    if len(words) < 2 or not (is_counted or _names_many(words[1:])):
        return None
    link = words[0]
    if link in _TOPICS:  # With no article, "about 20" is a rough count.
        return link if end or clause[0] != "about" else None
    is_a_share = link == "of" and words[1] in _ALL  # "All of the last 3" are 3.
    return link if end and link in _PREPOSITIONS and not is_a_share else None


def _noun_phrase_start(words: Sequence[str], at: int) -> int:
    """A word such as "but" comes before "the email that just came in", and not before its end."""
    clause = _clause_before(words, at) if words[at] == _JUST_NOW else []
    return at - clause.index("the") - 1 if "the" in clause else at


def _phrase(words: Sequence[str], at: int) -> tuple[int | None, End | None, int]:
    """The count that starts here, if one does, and where to read on."""
    end = _ENDS.get(words[at])
    number, following = _number(words, at + 1 if end else at)
    noun = _word(words, following)
    if end is None and number is not None:
        later = following + (3 if words[following : following + 2] == ["of", "the"] else 1)
        if end := _ENDS.get(_word(words, later - 1)):
            following, noun = later, _word(words, later)
    if _UNIT.fullmatch(noun) or (words[at] == "last" and noun in (*_PROPERTIES, "few", "couple")):
        return None, None, max(following, at + 1)
    if end:
        nouns = takewhile(lambda word: word not in _LINKS, words[following : following + 2])
        is_open = end == "oldest" and any(word.endswith("s") for word in nouns)
        return number if number is not None or is_open else 1, end, following
    before = _word(words, at - 1)
    is_value = before in _BEFORE_A_VALUE or before in ("<", ">", "=")
    names_things = noun[:1].isalpha() and noun not in _LINKS
    return (
        number if before in _CAPPING or (names_things and not is_value) else None,
        None,
        max(following, at + 1),
    )


def _number(words: Sequence[str], at: int) -> tuple[int | None, int]:
    word = _word(words, at)
    if word.isdecimal() and len(word) < 10:
        number = int(word)
    elif word in _NUMBERS:
        number = _NUMBERS[word]
        if number >= 20 and 0 < _NUMBERS.get(_word(words, at + 1), 0) < 10:
            number, at = number + _NUMBERS[words[at + 1]], at + 1
    elif word in _MULTIPLES:
        return _MULTIPLES[word], at + 1
    else:
        return None, at
    if multiple := _MULTIPLES.get(_word(words, at + 1)):
        return number * multiple, at + 2
    return number, at + 1


def _is_excepted(words: Sequence[str], at: int) -> bool:
    """Whether the items that are counted here are the ones to leave alone."""
    earlier = [word for word in reversed(words[:at]) if word not in _FILLERS]
    if earlier[:1] and earlier[0] in _SPARING_IF_NEXT:
        return True
    if earlier[:1] == ["and"]:  # With no verb of its own, as in "keep the first and the last".
        del earlier[0]
    return not (
        _SPARING.isdisjoint(takewhile(lambda word: word not in _CLAUSE_ENDS, earlier))
        and _SPARED.isdisjoint(takewhile(lambda word: word not in _CLAUSE_ENDS, words[at:]))
    )


def _word(words: Sequence[str], at: int) -> str:
    return words[at] if 0 <= at < len(words) else ""
