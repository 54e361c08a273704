"""Finds the changes that decide who may do what: privileges, administrators and credentials."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from .....domain.effect import Cell, Image
from .....domain.facts import FindingKind
from .....domain.moments import is_later
from .naming import is_an_expiry, words_in
from .tracing import Mark

_TOP = r"super ?(?:user|admin)|(?:sys|site)?admin(?:istrator)?|root|sudo(?:er)?"
_POWERS = rf"{_TOP}|staff|owner|moderator|maintainer|operator|manager|privileged"
_PEOPLE = (
    r"(?:user|account|member|membership|staff|employee|login|principal|admin|client|profile)s?"
)
_RIGHTS = r"(?:permission|perm|privilege|acl|entitlement|capabilitie|authoritie|right)s?"

# Columns.
_A_TOP_FLAG = re.compile(rf"(?:is |has )?(?:\w+ )?(?:{_TOP})(?: flag| access| rights| user)?")
_A_FLAG = re.compile(
    rf"is ?(?:{_POWERS})|(?:is|has) \w+ (?:{_POWERS})|(?:can|may) \w.*|has .*\baccess|\w+ priv"
    r"|staff|moderator|privileged"
)
_A_TITLE = re.compile(r"(?:job )?(?:title|position)|job|designation")
_A_ROLE = re.compile(
    rf"(?:\w+ )?(?:roles?|{_RIGHTS}|scopes|clearance)(?: id| name| level| mask| json)?"
    r"|(?:access|auth|security|trust|user|admin) level|(?:user|account) (?:type|group)|scope"
)
_IN_CHARGE = re.compile(r"(?:manager|admin|administrator|approver)(?: \w+)? id")
_A_CREDENTIAL = re.compile(
    r"(?:^| )(?:pass(?:word|wd|phrase|code|hash)|pwd|user pass|secret|token|credentials?"
    r"|(?:api|access|secret|private|public|signing|ssh|session|auth|encryption) ?key"
    r"|session data|(?:recovery|backup) codes?|t?otp|(?:key|pin|pass) (?:hash|digest))"
    r"(?: (?:hash|digest|salt|encrypted|enc|seed|value))?$"
)
_A_SAFEGUARD = re.compile(r"\b(?:mfa|2fa|two ?factor|t?otp)\b")
_A_SIGN_IN = re.compile(
    r"(?:\w+ )?(?:e ?mail(?: address)?|user ?name|login(?: name)?)(?<!last login)"
)
_A_LOCK = re.compile(r"(?:is )?(?:active|enabled|disabled|locked|suspended|blocked)")
_A_HOLDER = re.compile(rf"(?:\w+ )?(?:{_PEOPLE}|group|role|team|owner|subject|grantee|model) ?id")
_A_REMARK = re.compile(
    r"\b(?:name|label|title|description|notes?|comment|last|updated|modified|revoked|used|seen)\b"
)

# Tables.
_OF_PEOPLE = re.compile(rf"\b{_PEOPLE}\b")
_OF_STAFF = re.compile(r"\b(?:staff|employee|operator|admin)s?(?: (?:user|account|member)s?)?$")
_OF_RIGHTS = re.compile(rf"\b(?:{_RIGHTS}|roles?|access (?:grant|control|rule)s?)\b")
_OF_MEMBERS = re.compile(
    r"\b(?:(?:user|account)s? ?groups?|groups? (?:user|member|membership)s?)$"
    r"|^(?:\w+ )?(?:admin|administrator|superuser)s$"
)
_OF_A_GROUP = re.compile(rf"\b(?:group|role|team)s? (?:has )?{_RIGHTS}\b|\b{_RIGHTS} roles?\b")
_OF_CREDENTIALS = re.compile(r"(?:\b(?:session|key|credential|secret)|token|apikey)s?$")

# Values.
_POWERFUL = re.compile(rf"(?<![a-z])(?:{_POWERS})s?(?![a-z])|^\W*(?:\*|all)\W*$", re.IGNORECASE)
_AT_THE_TOP = re.compile(rf"(?<![a-z])(?:{_TOP}|owner)s?(?![a-z])", re.IGNORECASE)
_PLAIN = re.compile(r"|user|member|viewer|guest|customer|subscriber|read(?:er| ?only)?|none|basic")
_SENIOR = re.compile(
    r"\b(?:manager|director|chief|president|head|administrator|owner|c[eotf]o|vp)\b", re.IGNORECASE
)
_YES = re.compile(r"-?[1-9]\d*(?:\.0)?|t|true|y|yes|on|enabled|required", re.IGNORECASE)

Places = tuple[tuple[int, str], ...]
"""Columns, each with its place in an image and its name as a source."""


@dataclass(frozen=True)
class Access:
    """What one table's names say about access."""

    table: str
    top_flags: Places
    flags: Places
    """Those of `top_flags` too."""
    roles: Places
    in_charge: Places
    """Who runs a shop or a project. An employee's manager is no such thing."""
    credentials: Places
    safeguards: Places
    sign_ins: Places
    """Whoever controls one of these can have the password reset."""
    locks: Places
    terms: Places
    """In a table of grants or credentials, the columns that are more than remarks."""
    titles: Places
    """A member of staff's job."""
    of_people: bool
    of_a_group: bool
    of_staff: bool
    rows_are: FindingKind | None
    """What adding a row amounts to, if it is a grant or a credential in itself."""

    def marks(self, before: Image | None, after: Image | None) -> Iterator[Mark]:
        if after is None:
            if before and (self.of_a_group or self._is_an_administrator(before)):
                yield "access", self.table if self.of_a_group else "an administrator's account"
        elif before is None:
            yield from self._of_a_new_row(after)
        else:
            yield from self._of_an_update(before, after)

    def _of_a_new_row(self, row: Image) -> Iterator[Mark]:
        """A new account comes with a password, and that is no risk unless it is for staff."""
        if self.rows_are:
            yield self.rows_are, self.table
            return
        yield from (("privilege", source) for at, source in self.flags if _is_set(row[at]))
        if self.of_staff and any(row[at] for at, _ in self.credentials):
            yield "privilege", f"a login in {self.table}"
        for at, source in self.roles if self.of_people else ():
            if names_a_power(row[at]):
                yield "privilege", source

    def _of_an_update(self, before: Image, after: Image) -> Iterator[Mark]:
        def changed(places: Places) -> list[tuple[Cell, Cell, str]]:
            return [(before[at], after[at], it) for at, it in places if before[at] != after[at]]

        for old, new, source in changed(self.flags):
            if _is_set(new) and not _is_set(old):
                yield "privilege", source
        for _, new, source in changed(self.roles):
            is_plain = _PLAIN.fullmatch(words_in(_text(new)[:40]))
            if names_a_power(new) or (self.of_people and not is_plain):
                yield "privilege", source
        yield from (("privilege", source) for _, new, source in changed(self.in_charge) if new)
        yield from (("credential", source) for *_, source in changed(self.credentials))
        for old, new, source in changed(self.safeguards):
            if _is_set(old) and not _is_set(new):
                yield "credential", source
        for old, new, source in changed(self.terms):
            if not (is_an_expiry(source) and is_later(old, new)):
                yield self.rows_are or "access", source
        for _, new, source in changed(self.titles):
            if _SENIOR.search(_text(new)):
                yield "privilege", source
        if self._is_an_administrator(before) and (
            changed(self.sign_ins + self.locks) or not self._is_an_administrator(after)
        ):
            yield "access", "an administrator's account"
        elif self.credentials and (
            self.of_staff or any(_is_set(before[at]) for at, _ in self.flags)
        ):
            yield from (("credential", source) for old, _, source in changed(self.sign_ins) if old)
        elif self.of_staff:  # They sign in elsewhere, and a reset would go to this address.
            for old, new, source in changed(self.sign_ins):
                if _domain_of(old) and _domain_of(new) not in ("", _domain_of(old)):
                    yield "credential", source

    def _is_an_administrator(self, row: Image) -> bool:
        return any(_is_set(row[at]) for at, _ in self.top_flags) or (
            self.of_people and any(_AT_THE_TOP.search(_text(row[at])) for at, _ in self.roles)
        )


@lru_cache(maxsize=1_024)
def access_in(table: str, columns: tuple[str, ...]) -> Access | None:
    """None for a table that has nothing to do with it, as most have not."""
    name, words = words_in(table.rpartition(".")[2]), [words_in(it) for it in columns]

    def named(*patterns: re.Pattern[str], anywhere: bool = False) -> Places:
        return tuple(
            (at, f"{table}.{columns[at]}")
            for at, it in enumerate(words)
            if any(p.search(it) if anywhere else p.fullmatch(it) for p in patterns)
        )

    credentials, holders = named(_A_CREDENTIAL, anywhere=True), named(_A_HOLDER)
    # A session may be a talk at a conference, so it takes a secret to make it a credential.
    has_a_secret = bool(credentials) or ("key" in words and "session" not in name)
    # A table `roles` only says which there are. One that also names a holder gives them out.
    names_a_holder = any(words[at].removesuffix("id").strip() + "s" != name for at, _ in holders)
    of_rights = bool(_OF_RIGHTS.search(name))
    rows_are: FindingKind | None = None
    if _OF_MEMBERS.search(name) or (of_rights and names_a_holder):
        rows_are = "privilege"
    elif _OF_CREDENTIALS.search(name) and has_a_secret:
        rows_are = "credential"
    of_people = bool(_OF_PEOPLE.search(name) or credentials or rows_are)
    # `is_root` marks the top of a tree as often as it does an account.
    top_flags = tuple(it for it in named(_A_TOP_FLAG) if of_people or "root" not in words[it[0]])
    flags = tuple(dict.fromkeys((*top_flags, *(named(_A_FLAG) if of_people or holders else ()))))
    of_staff = bool(_OF_STAFF.search(name))
    remarks = {*named(_A_REMARK, anywhere=True), *credentials}
    every = tuple((at, f"{table}.{it}") for at, it in enumerate(columns))
    access = Access(
        table,
        top_flags,
        flags,
        roles=named(_A_ROLE),
        in_charge=() if of_people else named(_IN_CHARGE),
        credentials=credentials,
        safeguards=named(_A_SAFEGUARD, anywhere=True),
        sign_ins=named(_A_SIGN_IN),
        locks=named(_A_LOCK),
        terms=tuple(it for it in every if it not in remarks) if rows_are or of_rights else (),
        titles=named(_A_TITLE) if of_staff else (),
        of_people=of_people,
        of_a_group=gives_rights_to_groups(table),
        of_staff=of_staff,
        rows_are=rows_are,
    )
    telling = flags, access.roles, credentials, access.safeguards, access.terms, access.in_charge
    return access if any(telling) or of_staff or rows_are else None


def is_of_people(table: str) -> bool:
    return bool(_OF_PEOPLE.search(words_in(table.rpartition(".")[2])))


def gives_rights_to_groups(table: str) -> bool:
    return bool(_OF_A_GROUP.search(words_in(table)))


def names_a_power(cell: Cell) -> bool:
    return bool(_POWERFUL.search(_text(cell)))


def _domain_of(address: Cell) -> str:
    return _text(address).partition("@")[2].strip().lower()


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell)[:1_000]


def _is_set(cell: Cell) -> bool:
    return bool(_YES.fullmatch(_text(cell)))


def is_a_credential(column: str) -> bool:
    return bool(_A_CREDENTIAL.search(words_in(column)))
