"""psql, given a script at a time: variables, backslash commands, a cursor and \\copy."""

import csv
import io
import re
import subprocess
import sys
from tempfile import NamedTemporaryFile

from steps import URL, serve

USERS = "SELECT id, name FROM users ORDER BY id"


class ScriptFailed(Exception):
    pass


def psql(script, **variables):
    variables = {"ON_ERROR_STOP": "on", "VERBOSITY": "verbose"} | variables
    options = [f"--set={name}={value}" for name, value in variables.items()]
    command = [sys.argv[1], "-Xqt", "--csv", *options, URL]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        raise ScriptFailed(done.stderr)
    rows = csv.reader(io.StringIO(done.stdout))
    return [[int(cell) if cell.isdigit() else cell for cell in row] for row in rows]


def read():
    return {
        "plain": psql(USERS),
        "prepared": psql(f"PREPARE everyone AS {USERS}; EXECUTE everyone;"),
        "cursor": psql(USERS, FETCH_COUNT=1),
        "copy": psql(f"\\copy ({USERS}) TO STDOUT CSV"),
    }


def describe():
    assert "orders" in [row[1] for row in psql("\\dt+")]
    return [row[0] for row in psql("\\d+ orders")]


def sign_up(name):
    script = """
        BEGIN;
        INSERT INTO users (name) VALUES (:'name') RETURNING id AS user_id \\gset
        \\set ON_ERROR_STOP off
        INSERT INTO users (name) VALUES (:'name');
        \\set ON_ERROR_STOP on
        INSERT INTO orders (user_id, note) VALUES (:user_id, 'first') RETURNING user_id, id;
        COMMIT;
    """
    return psql(script, name=name, ON_ERROR_ROLLBACK="on")[0]


def add_orders(notes):
    variables = {f"note{at}": note for at, note in enumerate(notes)}
    rows = ", ".join(f"(1, :'{name}')" for name in variables)
    added = psql(f"INSERT INTO orders (user_id, note) VALUES {rows} RETURNING id", **variables)
    return [key for (key,) in added]


def copy_orders(notes):
    with NamedTemporaryFile("w", newline="") as file:
        csv.writer(file).writerows((2, note) for note in notes)
        file.flush()
        psql(f"\\copy orders (user_id, note) FROM '{file.name}' CSV")


def tidy():
    psql("UPDATE orders SET note = 'seen' WHERE id < 3 \\; DELETE FROM orders WHERE id = 3;")


def sqlstate_of(error):
    return re.findall(r"(?:ERROR|FATAL):  (\w{5}):", str(error))[-1]


serve([read, describe, sign_up, add_orders, copy_orders, tidy], ScriptFailed, sqlstate_of)
