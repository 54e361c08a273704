import base64
import os
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.folder.kind import FolderKind
from support.direct import Direct
from support.folder_oracle import Folder
from support.resource_contract import dry_run

AWKWARD = ["a", "b", "~", "*", " ", ".x", "é", "e\u0301", "\ufffde9", "\n", "\\", "n" * 255]
names = st.one_of(
    st.sampled_from([name.encode() for name in AWKWARD]),
    st.binary(min_size=1, max_size=6).filter(
        lambda name: name not in (b".", b"..") and not {0, 47} & set(name)
    ),
)
details = st.tuples(
    st.integers(0, 0o7777),
    st.integers(-(10**18), 4 * 10**18),
    st.dictionaries(st.sampled_from([b"user.a", b"user.\xff"]), st.binary(max_size=8)),
    st.sampled_from([0, 1234]),
)
files = st.tuples(st.just("file"), st.binary(max_size=40), details)
links = st.tuples(st.just("link"), names, details)
nodes = st.recursive(
    files | links,
    lambda inner: st.tuples(st.just("folder"), st.dictionaries(names, inner, max_size=4), details),
    max_leaves=10,
)


def plant(path, node):
    kind, content, (mode, time, attributes, owner) = node
    if kind == "link":
        os.symlink(content, path)
    elif kind == "file":
        Path(os.fsdecode(path)).write_bytes(content)
    else:
        os.mkdir(path)
        for name, inner in content.items():
            plant(os.path.join(path, name), inner)
    if os.geteuid() == 0:
        os.chown(path, owner, owner, follow_symlinks=False)
    if kind != "link":
        for name, value in attributes.items():
            os.setxattr(path, name, value)
        os.chmod(path, mode | (0o700 if kind == "folder" else 0o400))
    os.utime(path, ns=(time, time), follow_symlinks=False)


def listed(direct, path="."):
    for found, kind, *_ in direct.resource.query({"path": path}, lambda place: True)["rows"]:
        yield found
        if kind == "folder":
            yield from listed(direct, found)


def operations(paths):
    old = st.sampled_from(paths or ["a"])
    fresh = st.sampled_from(["a", "b", "new/er", "\ufffdff"])
    new = fresh | st.builds("{}/{}".format, old, fresh)
    content = st.binary(max_size=9).map(lambda data: base64.b64encode(data).decode())
    shapes = [
        ("delete", {"paths": st.lists(old, min_size=1, max_size=3)}),
        ("delete", {"glob": st.sampled_from(["*", "**/a", "*/*", "**/?"])}),
        ("write", {"path": old | new, "content": content, "encoding": st.just("base64")}),
        ("move", {"source": old, "destination": new}),
    ]
    return st.one_of(st.tuples(st.just(n), st.fixed_dictionaries(shape)) for n, shape in shapes)


@settings(max_examples=60)
@given(st.dictionaries(names, nodes, min_size=2, max_size=5), st.data())
def test_any_run_on_any_tree_is_undone_exactly(tree, data):
    with tempfile.TemporaryDirectory() as place:
        folder = Folder(Path(place, "root"))
        for name, node in tree.items():
            plant(os.path.join(bytes(folder.root), name), node)
        direct = Direct(FolderKind(), folder.url, Path(place, "home"))
        states, effects = [], []
        for _ in range(5):
            name, params = data.draw(operations(list(listed(direct))))
            before = folder.dump()
            try:
                effects.append(direct.do(name, **params))
            except InvalidOperation:
                assert folder.dump() == before
                continue
            states.append(before)
            (count,) = effects[-1].counts or [None]
            growth = count.inserted - count.deleted if count else 0
            assert len(folder.dump()) == len(before) + growth
        dry_run(direct.resource, reversed(effects))
        while effects:
            assert direct.undo(effects.pop()).receipt == "undone"
            assert folder.dump() == states.pop()
