"""Turns search text into IMAP criteria. The text is parsed and rebuilt, never passed through.

Text that starts with an IMAP search key in capitals is read as IMAP. Any other is read as in a
mail program's search box, which on Gmail the server does itself.
"""

import re
from collections import deque
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from imapclient.datetime_util import format_criteria_date

from ....domain.errors import InvalidOperation
from .connection import quoted

KEYWORD = r"[$A-Za-z0-9_][A-Za-z0-9_$.:+/=@#&!~-]*"
_TOKEN = re.compile(r'-?\(|\)|(?:"(?:[^"\\]|\\.)*"|[^\s()"])+|"')
_PLAIN_KEYS = "ALL ANSWERED DELETED DRAFT FLAGGED NEW OLD RECENT SEEN"
_ARGUMENTS = {
    **dict.fromkeys(f"{_PLAIN_KEYS} UNANSWERED UNDELETED UNDRAFT UNFLAGGED UNSEEN".split(), ""),
    **dict.fromkeys(("BCC", "BODY", "CC", "FROM", "SUBJECT", "TEXT", "TO"), "text"),
    **dict.fromkeys(("BEFORE", "ON", "SINCE", "SENTBEFORE", "SENTON", "SENTSINCE"), "date"),
    **dict.fromkeys(("KEYWORD", "UNKEYWORD"), "word"),
    **dict.fromkeys(("LARGER", "SMALLER"), "size"),
    "HEADER": "word text",
    "UID": "uids",
    "NOT": "key",
    "OR": "key key",
}
_OPERATORS = {
    **{name: name.upper() for name in ("from", "to", "cc", "bcc", "subject", "body", "keyword")},
    **{name: name.upper() for name in ("before", "on", "since", "larger", "smaller")},
    "after": "SINCE",
    "older_than": "BEFORE",
    "newer_than": "SINCE",
}
_STATES = {
    "read": b"SEEN",
    "unread": b"UNSEEN",
    "starred": b"FLAGGED",
    "flagged": b"FLAGGED",
    "unstarred": b"UNFLAGGED",
    "answered": b"ANSWERED",
    "draft": b"DRAFT",
}


@dataclass(frozen=True)
class Search:
    criteria: list[bytes]
    folder: str | None = None
    """What `in:` named."""


def parse(query: str, today: date, *, gmail: bool) -> Search:
    if re.search("[\0-\x1f\x7f]", query := query.strip()):
        raise _wrong("holds a line break or another control character")
    found = list(_TOKEN.finditer(query))
    tokens = [match[0] for match in found]
    if '"' in tokens or len(tokens) > 200:
        raise _wrong("has an unclosed quote" if '"' in tokens else "has more than 200 words")
    if next((token for token in tokens if token != "("), None) in _ARGUMENTS:
        return Search(_Parser(tokens, today, imap=True).all())
    folder, at = None, _folder_term(tokens)
    if at is not None:
        folder = _unquoted(tokens[at].partition(":")[2])
        first = at - 1 if tokens[at - 1 : at] == ["AND"] else at
        query = (query[: found[first].start()] + query[found[at].end() :]).strip()
        del tokens[first : at + 1]
    if gmail and query:
        return Search([b"X-GM-RAW", _string(query)], folder)
    return Search(_Parser(tokens, today, imap=False).all(), folder)


def _folder_term(tokens: list[str]) -> int | None:
    """Where the first `in:` outside brackets is. No operator may depend on it, as it is cut out."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += (token in ("(", "-(")) - (token == ")")
        if depth == 0 and re.match("(?i)(in|label):.", token):
            if "OR" in tokens[max(at - 1, 0) : at + 2] or tokens[at - 1 : at] in (["NOT"], ["-"]):
                raise _wrong("can look in only one folder")
            return at
    return None


class _Parser:
    def __init__(self, tokens: list[str], today: date, *, imap: bool) -> None:
        self._tokens, self._today, self._imap = deque(tokens), today, imap

    def all(self) -> list[bytes]:
        criteria = self._series()
        if self._tokens:
            raise _wrong("closes a bracket that it never opened")
        return criteria

    def _series(self) -> list[bytes]:
        criteria = []
        while self._tokens and self._tokens[0] != ")":
            key = self._key()
            while not self._imap and self._tokens and self._tokens[0] == "OR":
                self._tokens.popleft()
                key = [b"OR", *key, *self._key()]
            criteria += key
        return criteria

    def _next(self) -> str:
        if not self._tokens:
            raise _wrong("ends too soon")
        return self._tokens.popleft()

    def _key(self) -> list[bytes]:
        token = self._next()
        if token in ("(", "-("):
            if not (inner := self._series()):
                raise _wrong("has empty brackets")
            self._next()
            # ALL changes nothing, and keeps each bracket apart from the strings.
            return [b"NOT"] * (token == "-(") + [b"(ALL", *inner, b"ALL)"]
        if self._imap:
            return self._imap_key(token.upper())
        if token in (")", "OR"):
            raise _wrong(f"has a stray '{token}'")
        if token in ("AND", "NOT"):
            return [b"NOT"] * (token == "NOT") + self._key()
        if token.startswith("-") and len(token) > 1:
            return [b"NOT", *self._term(token[1:])]
        return self._term(token)

    def _imap_key(self, key: str) -> list[bytes]:
        if key not in _ARGUMENTS:
            raise _wrong(f"has '{key[:40]}', which is not an IMAP search key")
        criteria = [key.encode()]
        for kind in _ARGUMENTS[key].split():
            criteria += self._key() if kind == "key" else [self._value(kind, self._next())]
        return criteria

    def _term(self, token: str) -> list[bytes]:
        operator = re.fullmatch(r"([A-Za-z_]+):(.*)", token)
        if operator is None:
            return [b"TEXT", self._value("text", token)]
        name, value = operator[1].lower(), operator[2]
        if name == "is" and value.lower() in _STATES:
            return [_STATES[value.lower()]]
        if name not in _OPERATORS:
            raise _wrong(
                f"has '{token[:40]}', which this server cannot search by. Quote it as text, or "
                f"use one of {', '.join(_OPERATORS)}, is:{'|'.join(_STATES)}, or in: once"
            )
        return [_OPERATORS[name].encode(), self._value(_ARGUMENTS[_OPERATORS[name]], value)]

    def _value(self, kind: str, token: str) -> bytes:
        value = _unquoted(token)
        if not value.strip() or token in ("(", ")"):
            raise _wrong("has a term with no value, which would match every message")
        if kind == "text":
            return _string(value)
        if kind == "date":
            return format_criteria_date(self._date(value))  # type: ignore[arg-type]
        if kind == "size" and (size := re.fullmatch(r"([0-9]{1,10})([km]?)b?", value.lower())):
            return b"%d" % (int(size[1]) * {"": 1, "k": 2**10, "m": 2**20}[size[2]])
        if re.fullmatch({"word": KEYWORD, "uids": "[0-9*:,]+"}.get(kind, ""), value):
            return value.encode()
        raise _wrong(f"has '{value[:40]}' where it needs a {kind.replace('uids', 'set of UIDs')}")

    def _date(self, value: str) -> date:
        if age := re.fullmatch(r"([0-9]{1,4})([dwmy])", value.lower()):
            days = int(age[1]) * {"d": 1, "w": 7, "m": 30, "y": 365}[age[2]]
            return self._today - timedelta(days=min(days, 36_500))
        for form in ("%Y-%m-%d", "%Y/%m/%d", "%d-%b-%Y"):
            try:
                return datetime.strptime(value, form).date()  # noqa: DTZ007
            except ValueError:
                continue
        raise _wrong(f"has '{value[:40]}' where it needs a date such as 2026-01-31, or 30d")


def _unquoted(token: str) -> str:
    return re.sub(r'"((?:[^"\\]|\\.)*)"', lambda it: re.sub(r"\\(.)", r"\1", it[1]), token)


def _string(text: str) -> bytes:
    """IMAPClient sends whatever is not ASCII as a counted literal, which needs no quotes."""
    return (quoted(text) if text.isascii() else text).encode()


def _wrong(how: str) -> InvalidOperation:
    return InvalidOperation(f"The query {how}.")
