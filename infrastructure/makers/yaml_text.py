"""Reads YAML so that nothing in it silently means something else.

Only JSON's own words are special. So `NO`, `007`, `12:30` and `2024-01-31` stay the text that they
look like, where YAML 1.1 would make them false, 7, 750 and a date.
"""

import re
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

from ..settings.text_files import unfenced

MAX_VALUES = 1_000_000

_TAG = "tag:yaml.org,2002:"
_LAYOUT = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)
_SPELLINGS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)\.[0-9]+(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    problem = f"'{key.value[:80]}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


for _name, _spelling in _SPELLINGS.items():
    _Loader.add_implicit_resolver(f"{_TAG}{_name}", re.compile(f"^(?:{_spelling})$"), None)


def parse(text: str, first_line: int = 1) -> Any:
    """Raises `ValueError`, with the line."""
    # Text copied from a web page has no-break spaces, and can come with its code fence.
    text = _LAYOUT.sub(lambda layout: layout[0].replace("\xa0", " "), text)
    text = unfenced(text)
    try:
        documents = [it for it in yaml.load_all(text, _Loader) if it is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + first_line if error.problem_mark else first_line
        advice = " Indent with spaces" if "'\\t'" in str(error.problem) else ""
        advice += " Put the value in quotes" if "not allowed here" in str(error.problem) else ""
        raise ValueError(f"line {line}: {error.problem}.{advice}".rstrip(".")) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + first_line
        cause = f"it has the control character U+{ord(text[error.position]):04X}. Remove it"
        raise ValueError(f"line {line}: {cause}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"it is not YAML ({str(error).splitlines()[0]})") from None
    except (LookupError, AttributeError):  # PyYAML's errors for such as `!!bool maybe`.
        raise ValueError("it has a value that does not fit its tag. Remove the tag") from None
    if len(documents) > 1:
        raise ValueError("it holds several YAML documents. Keep one")
    _require_bounded(documents)
    return documents[0] if documents else None


def _require_bounded(value: Any) -> None:
    """Aliases can make a short file stand for an endless one."""
    pending = [value]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif not isinstance(value, str | int | float | None):
            raise ValueError("it has a tag for something that JSON cannot hold. Remove the tag")
        if len(pending) > MAX_VALUES:
            break
    raise ValueError(f"it stands for more than {MAX_VALUES:,} values")
