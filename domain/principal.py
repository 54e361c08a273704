"""An agent or a person, known by a token, with a role and grants."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, get_args

from .aggregate import LEDGER, Aggregate, Event, Ref, Stamp
from .errors import Forbidden
from .grants import EVERY_RESOURCE, EVERYTHING, READ_EVERYTHING, TO_CHANGE, Access, Grant

Role = Literal["agent", "reviewer", "auditor", "admin"]
Stage = Literal["supervised", "monitored", "autonomous"]
StageCause = Literal[
    "promotion", "set", "error_spike", "complaint", "violation", "model_change", "trigger"
]

STAGES: tuple[Stage, ...] = get_args(Stage)

LOCAL_AGENT = "local"
OS_USER_PREFIX = "os:"


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    grants: tuple[Grant, ...]
    stage: Stage = "supervised"
    as_of: datetime = field(default=datetime.min.replace(tzinfo=UTC), compare=False)
    """When the caller was authenticated. A grant that had expired by then shows them nothing."""

    @classmethod
    def built_in(cls, name: str) -> "Caller | None":
        """Callers that use the home directly, with no token. Their names are reserved."""
        if name == LOCAL_AGENT:
            return cls(name, "agent", (EVERYTHING,))
        trusted = name == LEDGER or name.startswith(OS_USER_PREFIX)
        return cls(name, "admin", (EVERYTHING,)) if trusted else None

    @property
    def is_agent(self) -> bool:
        return self.role == "agent"

    @property
    def agent_name(self) -> str | None:
        """None for a person. Queries filter by it, since an agent sees only its own work."""
        return self.name if self.is_agent else None

    @property
    def is_limited(self) -> bool:
        """Whether it is a person who sees and decides only within their grants."""
        is_person = self.role in ("reviewer", "auditor")
        return is_person and bool(self.grants) and not self.oversees(EVERY_RESOURCE)

    def oversees(self, resource: str, place: str | None = None) -> bool:
        """By a grant of any permission. With no place, on all of the resource."""
        access = self.access(resource, self.as_of)
        return any(
            access.covers_all(it) if place is None else access.covers(it, place)
            for it in ("read", *TO_CHANGE)
        )

    def knows_of(self, resource: str) -> bool:
        return not self.is_limited or bool(self.access(resource, self.as_of).grants)

    def oversees_all_of(self, grants: Iterable[Grant]) -> bool:
        """Globs are compared as they are written, which can only err toward no."""

        def oversees(grant: Grant) -> bool:
            own = self.access(grant.resource, self.as_of).grants
            globs = {glob for it in own for glob in it.scope or ()}
            is_listed = grant.scope is not None and globs.issuperset(grant.scope)
            return is_listed or self.oversees(grant.resource)

        return not self.is_limited or all(map(oversees, grants))

    def may_see(self, owner: str | None) -> bool:
        return not self.is_agent or owner in (None, self.name)

    def require(self, *roles: Role, to: str) -> None:
        if self.role != "admin" and self.role not in roles:
            needed = " or ".join((*roles, "admin"))
            raise Forbidden(f"The role {self.role} cannot {to}. That needs the role {needed}.")

    def access(self, resource: str, now: datetime) -> Access:
        grants = (EVERYTHING, *self.grants) if self.role == "admin" else self.grants
        return Access.to(resource, grants, now)


class PrincipalCreated(Event):
    TOPIC = "principal.created"
    role: Role
    grants: tuple[Grant, ...]
    stage: Stage


class TokenIssued(Event):
    TOPIC = "principal.token_issued"
    token_hash: str
    expires_at: datetime | None


class TokensRevoked(Event):
    TOPIC = "principal.tokens_revoked"


class GrantsSet(Event):
    TOPIC = "principal.grants_set"
    grants: tuple[Grant, ...]


class GroupsSet(Event):
    TOPIC = "principal.groups_set"
    role: Role
    groups: tuple[str, ...]


class StageChanged(Event):
    TOPIC = "principal.stage_changed"
    previous: Stage
    stage: Stage
    cause: StageCause
    detail: str
    """The ledger's own words. A person's are in `reason`."""
    reason: Ref | None

    @property
    def is_demotion(self) -> bool:
        return STAGES.index(self.stage) < STAGES.index(self.previous)


@dataclass
class Principal(Aggregate):
    TOPIC = "principal"

    role: Role = "agent"
    grants: tuple[Grant, ...] = ()
    stage: Stage = "supervised"
    created_at: datetime = field(init=False)
    stage_changes: tuple[StageChanged, ...] = ()
    tokens: dict[str, datetime | None] = field(default_factory=dict)
    """The hash of each token that is not revoked, with its expiry."""
    groups: tuple[str, ...] = ()
    """For a person who signs in through the identity provider: those that give it its role."""

    def create(self, stamp: Stamp, role: Role, grants: tuple[Grant, ...], stage: Stage) -> None:
        if not grants and role != "agent":
            grants = (READ_EVERYTHING if role == "auditor" else EVERYTHING,)
        self._record(PrincipalCreated(**self._next(stamp), role=role, grants=grants, stage=stage))

    def issue_token(self, stamp: Stamp, token_hash: str, expires_at: datetime | None) -> None:
        self._record(TokenIssued(**self._next(stamp), token_hash=token_hash, expires_at=expires_at))

    def revoke_tokens(self, stamp: Stamp) -> None:
        self._record(TokensRevoked(**self._next(stamp)))

    def set_grants(self, stamp: Stamp, grants: tuple[Grant, ...]) -> None:
        self._record(GrantsSet(**self._next(stamp), grants=grants))

    def follow_groups(
        self, stamp: Stamp, role: Role, grants: tuple[Grant, ...], groups: tuple[str, ...]
    ) -> None:
        if (role, groups) != (self.role, self.groups):
            self._record(GroupsSet(**self._next(stamp), role=role, groups=groups))
        if grants != self.grants:
            self.set_grants(stamp, grants)

    def move_to(
        self, stamp: Stamp, stage: Stage, cause: StageCause, detail: str, reason: Ref | None = None
    ) -> None:
        """An unchanged stage records nothing, to keep short a stream that every call loads."""
        if stage != self.stage:
            self._record(
                StageChanged(
                    **self._next(stamp),
                    previous=self.stage,
                    stage=stage,
                    cause=cause,
                    detail=detail,
                    reason=reason,
                )
            )

    def as_caller(self) -> Caller:
        return Caller(self.id, self.role, self.grants, self.stage)

    def _fold(self, event: Event) -> None:
        match event:
            case PrincipalCreated():
                self.role, self.grants, self.stage = event.role, event.grants, event.stage
                self.created_at = event.timestamp
            case TokenIssued():
                self.tokens[event.token_hash] = event.expires_at
            case TokensRevoked():
                self.tokens = {}
            case GrantsSet():
                self.grants = event.grants
            case GroupsSet():
                self.role, self.groups = event.role, event.groups
            case StageChanged():
                self.stage = event.stage
                self.stage_changes += (event,)
