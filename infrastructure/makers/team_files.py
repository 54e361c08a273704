"""A team is a folder of Markdown files, each with YAML front matter."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...domain.errors import InvalidRequest, LedgerError, NotFound
from ...domain.makers.team import Member, Team
from ...domain.plain_data import explain, require_plain
from ..settings.text_files import decode

SHIPPED = Path(__file__).with_name("teams")
DEFAULT_TEAM = "data-cleanup"

_FRONT_MATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$(.*)", re.S | re.M)
_PROSE = re.compile(r"^(description: +)([^\s\"'|>](?=.*(?:: | #|:$)).*+)(?!\n[ \t])", re.M)
_COLOUR = re.compile(r"^(color: +)(#\w+)[ \t]*$", re.M)
_OWN = ("file", "instructions")


class TeamFolders:
    def __init__(self, folder: Path) -> None:
        self._folders = (SHIPPED, folder)

    def names(self) -> list[str]:
        return sorted(self._found())

    def named(self, name: str | None) -> Team:
        name, found = name or DEFAULT_TEAM, self._found()
        if name not in found:
            raise NotFound(f"There is no team '{name}'. There are: {', '.join(sorted(found))}.")
        return team_from(name, files_in(found[name]))

    def written(self, name: str, files: Mapping[str, str]) -> Team:
        return team_from(name, files)

    def _found(self) -> dict[str, Path]:
        """A user's team takes the place of a shipped one of the same name."""
        return {it.name: it for top in self._folders for it in top.glob("[!.]*") if it.is_dir()}


def files_in(folder: Path) -> dict[str, str]:
    files = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        is_hidden = any(part.startswith(".") for part in name.split("/"))
        if path.suffix.lower() == ".md" and path.stem.lower() != "readme" and not is_hidden:
            try:
                files[name] = decode(path.read_bytes())
            except (OSError, ValueError) as error:
                raise InvalidRequest(f"{name}: {getattr(error, 'strerror', error)}.") from None
    if not files:
        raise InvalidRequest(f"'{folder.name}' is not a folder with Markdown files in it.")
    return files


def team_from(name: str, files: Mapping[str, str]) -> Team:
    members, warnings, faults = list[Member](), list[str](), list[str]()
    for file, text in files.items():
        try:
            fields, body = _split(decode(text.encode()))
            known = {k: v for k, v in fields.items() if k in Member.model_fields and k not in _OWN}
            warnings += (
                f"{file}: {k[:80]}: there is no such field." for k in fields if k not in known
            )
            given = {field: value for field, value in known.items() if value is not None}
            members.append(Member(**given, file=file, instructions=body))
        except ValidationError as error:
            faults.append(f"{file}: {explain(error)}.")
        except (ValueError, LedgerError) as error:
            faults.append(f"{file}: {str(error).rstrip('.')}.")
    if faults:
        raise InvalidRequest(" ".join(faults[:10]))
    return Team.of(name, members, warnings)


def _split(text: str) -> tuple[dict[str, Any], str]:
    from .yaml_text import parse

    if (match := _FRONT_MATTER.fullmatch(text)) is None:
        raise ValueError("it must start with front matter, between two lines of ---")
    blank, front, body = match[1], match[2].replace("\xa0", " "), match[3]
    # People write a sentence with a colon, and a colour with a #, and quote neither.
    for pattern in (_PROSE, _COLOUR):
        front = pattern.sub(lambda it: it[1] + json.dumps(it[2], ensure_ascii=False), front)
    if not isinstance(fields := parse(front, first_line=blank.count("\n") + 2), dict):
        raise ValueError("its front matter must be lines such as 'name: my-agent'")
    require_plain(fields, "Its front matter")
    require_plain(body, "Its text")
    return fields, body
