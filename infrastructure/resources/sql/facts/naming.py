"""What the names of tables and columns say about them, in any of the usual styles."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

# A name, an address or a phone number is in nearly every table about people. Flagging those would
# put a compliance risk on all routine work, so they are left to the `protected` hint.
_SENSITIVE = re.compile(
    r"\b(?:ssn|social security|national (?:id|insurance)|passport|tax id|drivers? licen[cs]e"
    r"|dob|date of birth|birth ?date|birthday|card (?:number|no)|credit card|cvv|iban"
    r"|(?:bank )?account number|bank account|password|passwd|salary|diagnosis|medical"
    r"|ethnicity|religion|biometric)\b(?!.* (?:at|on|id|count|required)$)"
)
_A_TRAIL = re.compile(
    r"\baudit(?:s|ed|logs?|trail)?\b|\b(?:change|event|activity|access)logs?\b"
    r"|\blog ?entr(?:y|ies)$"
    r"|\b(?:admin|access|activity|security|change|event|action|login|auth|transaction|consent)s? "
    r"(?:logs?|trail)$|(?:security|login|auth) events$|\bhistorical|\bhistor(?:y|ies)$"
    r"|\b(?:ledger|journal) (?:entr(?:y|ies)|lines?)$|\bledger$|\blogged actions$"
    r"|^(?:django|knex) migrations$"  # Other tools rewrite theirs in every migration.
)
_A_CONVENIENCE = re.compile(r"\b(?:search|brows\w+|watch|view|play\w*|listen\w*|chat|command) hist")
_OF_ACCOUNTS = re.compile(r"\b(?:payment|invoice|refund|payout|receipt|transaction|credit note)s?$")
_PROVENANCE = re.compile(
    r"(?:created?|inserted) (?:at|on|date|time|by(?: id)?)|date (?:created|joined)"
)
_WHO_PAID = re.compile(
    rf"{_PROVENANCE.pattern}|(?!id$|.*\b(?:status|state|type|method|external|stripe)\b).+ id"
    r"|(?:payment|invoice|transaction|issue) date|(?:paid|issued) (?:at|on)"
)
_AN_EXPIRY = re.compile(r"\b(?:expir\w+|valid (?:until|to))\b")
_A_LOG = re.compile(r"\b(?:logs?|events|journal|revisions|versions)$")
_WHO = re.compile(r"\b(?:actor|user|username|whodunnit|(?:changed|performed|modified) by)\b")
_WHAT = re.compile(
    r"\b(?:action|operation|verb|changes?|(?:old|new) (?:value|data|row)s?)\b|^event$"
)


@lru_cache(maxsize=4_096)
def words_in(name: str) -> str:
    """`lastSeenAt` and `LAST_SEEN_AT` are both `last seen at`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4_096)
def is_sensitive(column: str) -> bool:
    return bool(_SENSITIVE.search(words_in(column)))


def is_an_expiry(column: str) -> bool:
    return bool(_AN_EXPIRY.search(words_in(column)))


@lru_cache(maxsize=1_024)
def is_audit_trail(table: str, columns: tuple[str, ...]) -> bool:
    """By its name or, for any other log, by columns that say who did what."""
    name = words_in(table)
    if _A_TRAIL.search(name):
        return not _A_CONVENIENCE.search(name)
    return bool(_A_LOG.search(name)) and all(
        any(it.search(words_in(column)) for column in columns) for it in (_WHO, _WHAT)
    )


@lru_cache(maxsize=1_024)
def is_of_accounts(table: str) -> bool:
    """Money that was charged or paid. Books are corrected by new entries, and not by erasing."""
    return bool(_OF_ACCOUNTS.search(words_in(table)))


@lru_cache(maxsize=1_024)
def is_in_the_books(table: str) -> bool:
    """Whether it `is_of_accounts`, or holds the lines of such a table."""
    return is_of_accounts(re.sub(r" (?:line ?items?|lines?|items?|details?)$", "", words_in(table)))


@lru_cache(maxsize=1_024)
def history_in(table: str, columns: tuple[str, ...]) -> tuple[int, ...]:
    """The places of the columns that say who did a thing and when."""
    pattern = _WHO_PAID if is_of_accounts(table) else _PROVENANCE
    return tuple(at for at, it in enumerate(columns) if pattern.fullmatch(words_in(it)))


def is_named_by(globs: Iterable[str], name: str) -> bool:
    """Hints match in any letter case, and with or without the default schema."""
    name = _folded(name)
    return any(
        name == (plain := _folded(glob).removeprefix("public.")) or fnmatchcase(name, plain)
        for glob in globs
    )


def is_glob(hint: str) -> bool:
    return any(sign in hint for sign in "*?[")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()
