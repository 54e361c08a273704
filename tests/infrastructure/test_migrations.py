import pytest

from safety_ledger.domain.errors import StoreUnavailable
from safety_ledger.infrastructure.migrations import sql_migrations


def folder_of(path, **files):
    for name, sql in files.items():
        (path / f"{name}.sql").write_text(sql)
    return path


def test_steps_come_in_order_each_with_its_engines_part(tmp_path):
    files = {"0002_b": "b", "0001_a": "a", "0001_a.sqlite": "mine", "0001_a.postgres": "theirs"}
    migrations = sql_migrations(folder_of(tmp_path, **files), "sqlite")
    assert migrations.after(0, "It", StoreUnavailable) == [(1, "a\nmine"), (2, "b")]
    assert migrations.after(1, "It", StoreUnavailable) == [(2, "b")]
    assert migrations.after(2, "It", StoreUnavailable) == []
    with pytest.raises(StoreUnavailable, match=r"It has format 3.*up to 2\. Upgrade"):
        migrations.after(3, "It", StoreUnavailable)


@pytest.mark.parametrize("second", ["0003_gap", "0001_twin"])
def test_a_gap_or_a_repeat_in_the_numbers_is_refused(tmp_path, second):
    with pytest.raises(RuntimeError, match="not migration number 2"):
        sql_migrations(folder_of(tmp_path, **{"0001_a": "", second: ""}))
