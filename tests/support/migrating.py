"""Stands in for a later release, which has one more migration than this one."""

import shutil


def with_one_more(folder, into, sql):
    """A copy of a folder of migrations, with this SQL as the next. Returns it and the version."""
    shutil.copytree(folder, into)
    version = 1 + sum("." not in path.stem for path in into.glob("*.sql"))
    (into / f"{version:04}_later.sql").write_text(sql)
    return into, version
