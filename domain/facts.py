"""What a resource knows about an operation beyond its effect. The checker's rules read these."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from .schema_change import SchemaFacts

FindingKind = Literal[
    "linked",  # Other records refer to the item, and lose that link or forbid its removal.
    "detached",  # Other records lose their links to the item, in a table that it also writes.
    "dependants",  # Other records go with the item, and none of them is recent or scheduled.
    "recent",  # The item, or something that goes with it, was active in the recent period.
    "scheduled",  # Something that goes with the item is due in the future.
    "integration",  # An integration depends on the item.
    "personal",  # The item holds personal data.
    "protected",  # The settings protect the item, or a column of it that changes.
    "human_made",  # The settings say that people made the item.
    "blanked",  # An update empties a value of the item, or gives many items the same one.
    "privilege",  # Someone is given a role, a permission or an administrator's flag.
    "access",  # An administrator's account, or what a whole group may do, is changed or removed.
    "credential",  # A password, a key or a second factor is set, replaced or switched off.
    "trail",  # The item is a record of what happened, and is changed or removed.
    "scaled",  # A number of the item moves by an order of magnitude, or is that far from others.
    "misdirected",  # The item is made to refer to a record that does not exist, or to itself.
    "shrunk",  # The item loses most of its contents.
    "separated",  # The item is parted from others that it only works with.
]


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    keys: frozenset[str]
    """The targeted items that it applies to."""
    source: str
    """Where the evidence is: a table, a column or a folder, as a person would name it."""
    untraced: int = 0
    """Pieces of evidence that could not be traced to a listed target, such as a trigger's work."""
    detail: str = ""
    """What happens to the source, with its figures, such as `is divided by 100`."""


@dataclass(frozen=True)
class Facts:
    noun: str = "items"
    """What to call the targeted items, in the plural: a table's name, "files", "messages"."""
    targets: tuple[str, ...] = ()
    """The keys of the items that the operation names, without those that it cascades to."""
    findings: tuple[Finding, ...] = ()
    unfiltered: bool = False
    """The operation has no filter, and hits a whole collection."""
    can_narrow: bool = False
    """The resource can limit the operation to some of its targets."""
    gentler: Literal["archive", "delete_rows", "rename"] | None = None
    """The gentler operation that the resource can put in its place."""
    advice: str | None = None
    """A fault in the settings that keeps a gentler operation from being offered."""
    recency_matters: bool = True
    """False where removing one item is routine however recent it is, as with mail."""
    unlisted: int = 0
    """How many more targets there are than `targets` has room for."""
    reads: tuple[str, ...] = ()
    """The collections that these facts reveal (`*` is any), to check grants with no preview."""
    others: tuple["Facts", ...] = ()
    """The same about each further collection that a transaction names."""
    schema: SchemaFacts | None = None
    unit: Literal["row", "file", "message"] | None = None
    """What one item is."""
    out_of: int | None = None
    """How many items the collection has, if the operation changes all or nearly all of them."""

    @property
    def of_each_collection(self) -> tuple["Facts", ...]:
        return self, *self.others

    @property
    def target_count(self) -> int:
        return len(self.targets) + self.unlisted


class Hints(BaseModel):
    """What the settings say about one resource. Names are globs over collections or paths."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    activity_columns: dict[str, str] = {}
    """For a table, the column that says when a row was last active."""
    archive_columns: dict[str, str] = {}
    """For a table, the column that `archive` sets."""
    ticking_columns: tuple[str, ...] = ()
    """`table.column` for columns that change so often that they should not make a preview stale."""
    protected: tuple[str, ...] = ()
    """Tables, `table.column` or paths that no action changes without review."""
    integrations: tuple[str, ...] = ()
    """Tables or paths that an integration depends on."""
    human_made: tuple[str, ...] = ()
    """Tables or paths whose contents people wrote."""

    # These shape no rule, so they are kept out of the dump that names the policy's version.
    secret_columns: tuple[str, ...] = Field(default=(), exclude=True)
    """`table.column` for those whose values nobody is shown."""
    accepted_functions: tuple[str, ...] = Field(default=(), exclude=True)
    """PostgreSQL functions that reach outside the database, and that its own code may call."""
    guard_new_tables: bool = Field(default=False, exclude=True)
    """Guard PostgreSQL tables that others have made, and open them to the agents' login."""
    row_security_policies: bool = Field(default=False, exclude=True)
    """Write the PostgreSQL policies that let the agents' login see every row of a table."""
    ignored_schemas: tuple[str, ...] = Field(default=(), exclude=True)
    """PostgreSQL schemas, such as a provider's own, to leave unguarded and unreported."""
    sqlite_extensions: tuple[str, ...] = Field(default=(), exclude=True)
    """Libraries that each connection loads."""
    sqlite_setup: str | None = Field(default=None, exclude=True)
    """A Python function that is called with each connection."""

    @property
    def extends_sqlite(self) -> bool:
        return bool(self.sqlite_extensions or self.sqlite_setup)

    @field_validator("secret_columns")
    @classmethod
    def _name_columns(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if any("." not in glob for glob in globs):
            raise ValueError("write table.column, or *.column for every table")
        return globs

    @field_validator("sqlite_setup")
    @classmethod
    def _names_a_function(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r".+:\w+", name):
            raise ValueError("write package.module:function, or path/to/file.py:function")
        return name
