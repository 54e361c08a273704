"""Files that only work together, known by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple


class Family(NamedTuple):
    what: str
    """What one of them would be parted from."""
    ending: re.Pattern[str]
    beside_a_main_file: bool = False
    """The ending is added to the whole name of another file, which is one of the set."""


def _family(what: str, ending: str, *, beside_a_main_file: bool = False) -> Family:
    return Family(what, re.compile(f"(?:{ending})$", re.IGNORECASE), beside_a_main_file)


JOURNALS = ("-wal", "-journal", ".wal")
DATABASE = _family(
    "the rest of a database and its journal (-wal, -shm, -journal)",
    r"-wal|-shm|-journal|\.wal",
    beside_a_main_file=True,
)
_FAMILIES = (
    DATABASE,
    _family("the rest of a database's files", r"\.(?:myd|myi|frm|ibd)"),
    _family("the rest of a database's files", r"\.[mn]df|(?:_log)?\.ldf"),
    _family("the rest of a shapefile", r"\.(?:shp|shx|dbf|prj|cpg)"),
    _family("the rest of a split archive", r"\.part\d+\.rar|(?<=\.(?:zip|tar|rar))\.\d{3}"),
    _family("the rest of a split archive", r"(?<=\.(?:7z|gz))\.\d{3}"),
    _family("the rest of a split archive", r"\.(?:zip|z\d\d)"),
    _family("the rest of a split archive", r"\.(?:rar|r\d\d)"),
    _family("the rest of a disk image", r"(?:-flat|-delta|-[sf]\d{3})?\.vmdk"),
    _family("the rest of a disk image", r"\.(?:cue|bin)"),
    _family("the rest of an image and its header", r"\.(?:hdr|img)"),
    _family("the rest of a pack and its index", r"\.(?:pack|idx)"),
    _family("the rest of a checkpoint", r"\.index|\.data-\d+-of-\d+"),
    _family("the rest of a model's shards", r"-\d+-of-\d+\.(?:safetensors|bin|gguf)"),
)
_ANY = re.compile("|".join(it.ending.pattern for it in _FAMILIES), re.IGNORECASE)


class Companions(NamedTuple):
    what: str
    stem: str
    names: list[str]


def companions_among(names: Collection[str]) -> Iterator[Companions]:
    """The sets among the names of one folder."""
    sets: defaultdict[tuple[Family, str], list[str]] = defaultdict(list)
    for name in filter(_ANY.search, names):
        family, found = next((it, m) for it in _FAMILIES if (m := it.ending.search(name)))
        sets[family, name[: found.start()]].append(name)
    every = set(names) if sets else set()
    for (family, stem), members in sets.items():
        if family.beside_a_main_file:
            if stem in every:
                yield Companions(family.what, stem, [stem, *members])
        elif len(members) > 1:
            yield Companions(family.what, stem, members)
