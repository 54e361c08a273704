"""Controllers, who coordinate, and the specialists whom they ask."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..errors import InvalidRequest
from .findings import ANALYSERS
from .steps import listed

TOOLS = ("describe", "query", *ANALYSERS)
DEFAULT_MODEL, NO_MODEL = "inherit", "none"

_NAME = r"\w[\w.-]{0,63}"
_GEMINI = re.compile(r"(?:models/)?gemini-[\w.-]{1,90}")

Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Name = Annotated[str, Field(pattern=f"^{_NAME}$")]


def _joined(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


class Member(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    name: Name
    description: str = Field(min_length=1, max_length=4_000)
    tier: Annotated[
        Literal["controller", "execution"],
        BeforeValidator(lambda it: it.strip().lower() if isinstance(it, str) else it),
    ]
    domain: Name
    specialization: Annotated[str, BeforeValidator(_joined)] = Field(min_length=1, max_length=200)
    delegates_to: Names = ()
    reports_to: Names = ()
    model: str = DEFAULT_MODEL
    tools: Names = ()
    color: str | None = None
    file: str
    instructions: str = Field(max_length=100_000)

    @model_validator(mode="after")
    def _fits_its_tier(self) -> Self:
        if self.tier == "controller" and not self.delegates_to:
            raise ValueError("delegates_to: a controller needs at least one specialist")
        if self.tier == "execution" and self.delegates_to:
            raise ValueError("delegates_to: only a controller delegates")
        if self.tier == "controller" and self.model == NO_MODEL:
            raise ValueError("model: a controller needs one")
        if self.model == NO_MODEL and not set(self.tools) & set(ANALYSERS):
            raise ValueError(f"tools: with no model, it needs one of {', '.join(ANALYSERS)}")
        for delegate in self.delegates_to:
            if not re.fullmatch(f"{_NAME}:{_NAME}", delegate):
                raise ValueError(f"delegates_to: write '{delegate[:80]}' as domain:name")
        return self

    @property
    def address(self) -> str:
        return f"{self.domain}:{self.name}"

    @property
    def own_model(self) -> str | None:
        """None is the model in the settings."""
        return self.model if _GEMINI.fullmatch(self.model) else None

    def fault(self, field: str, what: str) -> str:
        return f"{self.file}: {field}: {what}."


class Team(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    members: tuple[Member, ...]
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, members: Sequence[Member], warnings: Sequence[str] = ()) -> "Team":
        by_address: dict[str, Member] = {}
        faults = [
            it.fault("name", f"'{it.address}' is also defined in {first.file}")
            for it in members
            if (first := by_address.setdefault(it.address, it)) is not it
        ]
        for member in members:
            for address in member.delegates_to:
                if address not in by_address:
                    faults.append(member.fault("delegates_to", f"no file defines '{address}'"))
                elif by_address[address].tier != "execution":
                    what = f"'{address}' is a controller, and only specialists can be delegates"
                    faults.append(member.fault("delegates_to", what))
        if not faults and not any(it.tier == "controller" for it in members):
            faults.append(f"The team '{name}' has no file with 'tier: controller'.")
        if faults:
            raise InvalidRequest(" ".join(faults[:10]))
        doubts = [doubt for member in members for doubt in _warnings(member, members)]
        return cls(name=name, members=tuple(members), warnings=(*warnings, *doubts))

    def controller(self, name: str | None) -> Member:
        controllers = [it for it in self.members if it.tier == "controller"]
        fitting = [it for it in controllers if name in (None, it.name, it.address)]
        if len(fitting) != 1:
            choice = ", ".join(it.address for it in controllers)
            raise InvalidRequest(f"Name one of this team's controllers: {choice}.")
        return fitting[0]

    def delegates_of(self, controller: Member) -> list[Member]:
        by_address = {it.address: it for it in self.members}
        return [by_address[address] for address in dict.fromkeys(controller.delegates_to)]


def _warnings(member: Member, members: Sequence[Member]) -> Iterator[str]:
    if member.model not in (DEFAULT_MODEL, NO_MODEL) and member.own_model is None:
        what = f"there is no model '{member.model[:80]}', so the one in the settings is used"
        yield member.fault("model", what)
    for tool in member.tools:
        if tool not in TOOLS:
            what = f"there is no tool '{tool[:80]}', so it is left out. Tools: {', '.join(TOOLS)}"
            yield member.fault("tools", what)
        elif member.tier == "controller" and tool != "describe":
            yield member.fault("tools", f"a controller only coordinates, so '{tool}' is left out")
    controllers = {n for it in members if it.tier == "controller" for n in (it.name, it.address)}
    for superior in member.reports_to:
        if member.tier == "execution" and superior not in controllers:
            yield member.fault("reports_to", f"'{superior[:80]}' is not a controller of this team")
