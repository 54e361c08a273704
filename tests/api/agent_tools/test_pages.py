"""A model that follows what each page says reads everything, once."""

import base64
import json
import re

import pytest

from safety_ledger.api.agent_tools import read_tools, shapes


def read(world, resource, query):
    """The page's rows, and the ledger's own lines."""
    text = read_tools.read(world.agent, shapes.Read(resource=resource, query=query))
    assert len(text) < 25_000
    lines = text.split("\n")
    rows = [json.loads(line) for line in lines if line.startswith("[")]
    return rows, "\n".join(line for line in lines if not line.startswith("["))


def pages(world, resource, query):
    while True:
        rows, said = read(world, resource, query)
        yield rows
        if not (more := re.search(r'repeat the query with "offset": (\d+)', said)):
            return
        query = {**query, "offset": more[1]}


@pytest.fixture
def folder(world, tmp_path):
    (folder := tmp_path / "files").mkdir()
    world.admin.add_resource("files", f"file://{folder}")
    return folder


def test_a_file_comes_whole(world, folder):
    lines = "".join(f'{n} "é😀\\\x01\r\n' for n in range(4_000)).encode()
    for content, more in (
        (lines, {}),
        (lines, {"max_bytes": 30_001}),
        (lines, {"encoding": "base64"}),
        (b"\xff" + lines, {}),
        (b"", {}),
    ):
        (folder / "it").write_bytes(content)
        got = b""
        for [[_, _, end, encoding, part]] in pages(world, "files", {"path": "it", **more}):
            got += part.encode() if encoding == "utf-8" else base64.b64decode(part)
            assert end == (len(got) if len(got) < len(content) else None)
        assert got == content


def test_a_listing_comes_whole(world, folder):
    names = [f"{n:03}{'x' * 200}" for n in range(250)]
    for name in names:
        (folder / name).touch()
    for query in ({}, {"glob": "*"}, {"max_rows": 60}, {"paths": names}):
        listed = list(pages(world, "files", query))
        assert len(listed) > 2
        assert [row[0] for rows in listed for row in rows] == names


def test_mail_and_a_long_body_come_whole(world, dovecot):
    account, long = dovecot.new_account(), "".join(f"line {n} é\r\n" for n in range(5_000))
    bodies = {"a": "x" * 15_000, "b": long, "c": "y" * 15_000, "d": "z" * 15_000}
    for subject, body in bodies.items():
        head = f"Subject: {subject}\r\nContent-Type: text/plain; charset=utf-8"
        account.add(subject, source=f"{head}\r\n\r\n{body}".encode())
    world.admin.add_resource("mail", account.url)
    rows = [
        row for page in pages(world, "mail", {"query": "in:inbox", "body": True}) for row in page
    ]
    assert [row[9] for row in rows] == ["d", "c", "b", "a"]

    query, got = {"query": "subject:b", "body": True}, ""
    while query:
        [row], said = read(world, "mail", query)
        got += row[-1]
        query = (rest := re.search(r"read (\{.*\})", said)) and json.loads(rest[1])
    assert got == long
