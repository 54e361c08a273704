"""Backs up and restores databases and the ledger, with the programs that the docs name."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import psycopg


def back_up_database(stage, database, file):
    if database.name == "sqlite":
        _copy_sqlite(database.oracle.path, file)
    else:
        _run(stage, "pg_dump", "--format=custom", "--file", file, database.oracle.url)


def restore_database(stage, database, file):
    """At its own address, under the running servers."""
    if database.name == "sqlite":
        _copy_sqlite(file, database.oracle.path)
        return
    name = database.oracle.name
    database.oracle.close()
    with psycopg.connect(stage.postgres.superuser_url(), autocommit=True) as db:
        db.execute(f"DROP DATABASE {name} WITH (FORCE)")
        db.execute(f"CREATE DATABASE {name} OWNER {name}")
    _restore_dump(stage, database.oracle.url, file)


def back_up_ledger(stage, folder):
    """The store first and the home second, under the running servers."""
    folder.mkdir()
    home, url = stage.stored.home, stage.stored.url
    if url:
        only = "--schema=safety_ledger_store"
        _run(stage, "pg_dump", "--format=custom", only, "--file", folder / "store", url)
    else:
        _copy_sqlite(home / "ledger.db", folder / "store")
    command = ["tar", "-C", home, "--exclude=ledger.db*", "--exclude=workers", "-cf"]
    done = subprocess.run([*command, folder / "home.tar", "."], capture_output=True)
    if done.returncode != 1:  # Which only says that a file changed meanwhile.
        done.check_returncode()


def restore_ledger(stage, folder):
    home = stage.stored.home
    with stage.fleet.stopped():
        shutil.rmtree(home)
        home.mkdir()
        subprocess.run(["tar", "-C", home, "-xf", folder / "home.tar"], check=True)
        if stage.stored.url:
            stage.use_store(stage.postgres.new_database())
            _restore_dump(stage, stage.stored.url, folder / "store")
        else:
            shutil.copy(folder / "store", home / "ledger.db")
        for checkpoint in home.glob("checkpoints/*.checkpoint"):
            if int(checkpoint.name.partition("-")[0]) > stage.stored.size():
                checkpoint.unlink()


def _copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _restore_dump(stage, url, file):
    _run(stage, "pg_restore", "--no-owner", "--single-transaction", "--dbname", url, file)


def _run(stage, program, *arguments):
    subprocess.run([stage.postgres.bin / program, *arguments], check=True)
