"""The folders of a mailbox and their roles. Only names that the server listed are sent to it."""

from collections.abc import Iterable
from typing import Any

from ....domain.errors import InvalidOperation
from .address import Address

INBOX = "INBOX"
_ROLES = ("trash", "archive", "junk", "all", "sent", "drafts", "flagged", "important")
_USUAL_NAMES = {
    "trash": ("trash", "deleted items", "deleted messages"),
    "archive": ("archive", "archives"),
    "junk": ("junk", "spam", "junk email", "junk e-mail"),
}
_SYNONYMS = {"spam": "junk", "bin": "trash", "anywhere": "all", "draft": "drafts"}
_LABELS = {"sent": "\\Sent", "drafts": "\\Draft", "important": "\\Important"}


class Folders:
    def __init__(self, listed: Iterable[Any], address: Address, *, gmail: bool) -> None:
        self.names: list[str] = []
        self.roles: dict[str, str] = {}
        self._emptied = {address.trash} if address.trash else set()
        separators = set[str]()
        for flags, separator, name in listed:
            marks = {flag.decode().lower().lstrip("\\") for flag in flags}
            if marks.isdisjoint({"noselect", "nonexistent"}):
                self.names.append(INBOX if name.upper() == INBOX else name)
                for role in marks.intersection(_ROLES):
                    self.roles.setdefault(role, name)
            # Each mail program may make a trash of its own. On Gmail, that is a mere label.
            if {*marks, None if gmail else _usual_role(name)} & {"trash", "junk"}:
                self._emptied.add(name)
            separators.add(separator.decode() if separator else "/")
        self._below_emptied = tuple(name + it for name in self._emptied for it in separators)
        if gmail and "all" in self.roles:
            self.roles.setdefault("archive", self.roles["all"])
        for name in self.names:
            if usual := _usual_role(name):
                self.roles.setdefault(usual, name)
        for role, chosen in (("trash", address.trash), ("archive", address.archive)):
            if chosen:
                self.roles.pop(role, None)
                self.roles |= {role: chosen} if chosen in self.names else {}

    def find(self, typed: str) -> str | None:
        """By its name, by its name in other capitals, or by its role."""
        folded = typed.casefold()
        alike = [name for name in self.names if name.casefold() == folded]
        if typed in alike:
            return typed
        return alike[0] if len(alike) == 1 else self.roles.get(_SYNONYMS.get(folded, folded))

    def named(self, typed: str) -> str:
        if name := self.find(typed):
            return name
        raise InvalidOperation(
            f"There is no mail folder '{typed[:200]}'. Describe the resource to list its folders."
        )

    def special(self, role: str) -> str:
        if role not in self.roles:
            raise InvalidOperation(self.advice(role))
        return self.roles[role]

    def advice(self, role: str) -> str:
        return (
            f"The mailbox has no {role} folder. Create one named {role.title()}, or name one "
            f"with ?{role}=NAME in the resource's URL."
        )

    def role_of(self, name: str) -> str | None:
        roles = (role for role in _ROLES if self.roles.get(role) == name)
        return "inbox" if name == INBOX else next(roles, None)

    def is_emptied(self, name: str) -> bool:
        """The trash and the junk get emptied, folders and all, so a move there is a delete."""
        named = name in self._emptied or self.role_of(name) in ("trash", "junk")
        return named or name.startswith(self._below_emptied)

    def label_of(self, name: str) -> str | None:
        """The Gmail label that puts a message in this folder."""
        if self.is_emptied(name) or name in (self.roles.get("all"), self.roles.get("flagged")):
            return None
        return "\\Inbox" if name == INBOX else _LABELS.get(self.role_of(name) or "", name)


def _usual_role(name: str) -> str | None:
    bare = name.casefold().removeprefix("inbox.").removeprefix("inbox/")
    return next((role for role, usual in _USUAL_NAMES.items() if bare in usual), None)
