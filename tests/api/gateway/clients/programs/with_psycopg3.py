"""psycopg 3: its pool, prepared statements, nested transactions, a pipeline and COPY."""

from contextlib import suppress

import psycopg
from psycopg_pool import ConnectionPool
from steps import URL, serve

USERS = "SELECT id, name FROM users ORDER BY id"
NEW_USER = "INSERT INTO users (name) VALUES (%s) RETURNING id"
NEW_ORDER = "INSERT INTO orders (user_id, note) VALUES (%s, %s) RETURNING id"


def read():
    with pool.connection() as db:
        found = {
            "plain": db.execute(USERS).fetchall(),
            "prepared": db.execute(USERS, prepare=True, binary=True).fetchall(),
            "stream": list(db.cursor().stream(USERS)),
        }
        with db.cursor("each_user") as cursor:
            cursor.itersize = 1
            found["cursor"] = list(cursor.execute(USERS))
        with db.cursor().copy(f"COPY ({USERS}) TO STDOUT (FORMAT BINARY)") as copy:
            copy.set_types(["int4", "text"])
            return found | {"copy": list(copy.rows())}


def describe():
    with pool.connection() as db:
        return [column.name for column in db.execute("SELECT * FROM orders LIMIT 0").description]


def sign_up(name):
    with pool.connection() as db:
        (user,) = db.execute(NEW_USER, [name], prepare=True).fetchone()
        with suppress(psycopg.errors.UniqueViolation), db.transaction():
            db.execute(NEW_USER, [name])
        return user, *db.execute(NEW_ORDER, [user, "first"]).fetchone()


def add_orders(notes):
    with pool.connection() as db, db.cursor() as cursor:
        cursor.executemany(NEW_ORDER, [(1, note) for note in notes], returning=True)
        return [result.fetchone()[0] for result in cursor.results()]


def copy_orders(notes):
    with (
        pool.connection() as db,
        db.cursor().copy("COPY orders (user_id, note) FROM STDIN") as copy,
    ):
        for note in notes:
            copy.write_row((2, note))


def tidy():
    with pool.connection() as db, db.pipeline(), db.transaction():
        db.execute("UPDATE orders SET note = %s WHERE id = ANY(%s)", ["seen", [1, 2]])
        db.execute("DELETE FROM orders WHERE id = %s", [3])


with ConnectionPool(URL, min_size=1, check=ConnectionPool.check_connection) as pool:
    steps = [read, describe, sign_up, add_orders, copy_orders, tidy]
    serve(steps, psycopg.Error, lambda it: it.sqlstate)
