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


@lru_cache(maxsize=4_096)
def words_in(name: str) -> str:
    """`lastSeenAt` and `LAST_SEEN_AT` are both `last seen at`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4_096)
def is_sensitive(column: str) -> bool:
    return bool(_SENSITIVE.search(words_in(column)))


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
