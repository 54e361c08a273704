import pytest

from safety_ledger.domain.errors import InvalidSettings
from safety_ledger.infrastructure.settings.file import read_settings

CLEAN = '# Café\n[limits]\napproval_hours = 2\n\n[resources.crm]\nprotected = ["größe"]\n'


def read(tmp_path, data):
    (tmp_path / "safety-ledger.toml").write_bytes(data)
    return read_settings(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    settings = read(tmp_path, CLEAN.replace("\n", newline).encode(encoding))
    assert (settings.limits.approval_hours, settings.resources["crm"].protected) == (2, ("größe",))


def test_a_file_copied_from_a_web_page_reads_alike(tmp_path):
    copied = "```toml\n" + CLEAN.replace(" = ", "\xa0=\xa0").replace("größe", "a\xa0b") + "```\n"
    settings = read(tmp_path, copied.encode())
    assert (settings.limits.approval_hours, settings.resources["crm"].protected) == (2, ("a\xa0b",))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"[limits]\napproval_hour = 2", "limits.approval_hour: no such setting"),
        (b"[limits]\napproval_hours = -1", "limits.approval_hours: .*greater than 0"),
        (b"[limits]\napproval_hours = nan", "limits.approval_hours"),
        (b"[recovery]\njournal_days = 100", "journal_days cannot be more"),
        (b"\n[limits", "at end of document"),
        (CLEAN.replace('"', "“").encode(), "line 6 has curly quotes"),
        (CLEAN.encode("cp1252"), "line 1 is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, data, cause):
    with pytest.raises(InvalidSettings, match=rf"safety-ledger\.toml.*{cause}"):
        read(tmp_path, data)


@pytest.mark.parametrize(
    "name", ["safety-ledger.TOML", "safety_ledger.toml", "safety-ledger.toml.txt"]
)
def test_a_misnamed_file_is_not_passed_over(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InvalidSettings, match=name):
        read_settings(tmp_path)
