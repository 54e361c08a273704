"""psycopg 2: its pool, a named cursor, the batch helpers and COPY."""

import csv
import io
from contextlib import contextmanager

import psycopg2
from psycopg2.extras import execute_batch, execute_values
from psycopg2.pool import SimpleConnectionPool
from steps import URL, serve

USERS = "SELECT id, name FROM users ORDER BY id"
NEW_USER = "INSERT INTO users (name) VALUES (%s) RETURNING id"
pool = SimpleConnectionPool(1, 2, URL)


@contextmanager
def transaction(cursor_name=None):
    db = pool.getconn()
    try:
        with db, db.cursor(cursor_name) as cursor:
            yield cursor
    finally:
        db.reset()
        pool.putconn(db)


def read():
    with transaction() as cursor:
        cursor.execute(USERS)
        found = {"plain": cursor.fetchall()}
        cursor.execute(f"PREPARE everyone AS {USERS}")
        cursor.execute("EXECUTE everyone")
        found["prepared"] = cursor.fetchall()
        cursor.copy_expert(f"COPY ({USERS}) TO STDOUT CSV", text := io.StringIO())
        found["copy"] = [(int(key), name) for key, name in csv.reader(text.getvalue().splitlines())]
    with transaction("each_user") as cursor:
        cursor.itersize = 1
        cursor.execute(USERS)
        return found | {"cursor": list(cursor)}


def describe():
    with transaction() as cursor:
        cursor.execute("SELECT * FROM orders LIMIT 0")
        return [column.name for column in cursor.description]


def sign_up(name):
    with transaction() as cursor:
        cursor.execute(NEW_USER, [name])
        (user,) = cursor.fetchone()
        cursor.execute("SAVEPOINT again")
        try:
            cursor.execute(NEW_USER, [name])
        except psycopg2.errors.UniqueViolation:
            cursor.execute("ROLLBACK TO SAVEPOINT again")
        cursor.execute(
            "INSERT INTO orders (user_id, note) VALUES (%s, 'first') RETURNING id", [user]
        )
        return user, *cursor.fetchone()


def add_orders(notes):
    insert = "INSERT INTO orders (user_id, note) VALUES %s RETURNING id"
    with transaction() as cursor:
        added = execute_values(cursor, insert, [(1, it) for it in notes], page_size=4, fetch=True)
        return [key for (key,) in added]


def copy_orders(notes):
    csv.writer(text := io.StringIO()).writerows((2, note) for note in notes)
    text.seek(0)
    with transaction() as cursor:
        cursor.copy_expert("COPY orders (user_id, note) FROM STDIN CSV", text)


def tidy():
    with transaction() as cursor:
        execute_batch(
            cursor, "UPDATE orders SET note = %s WHERE id = %s", [("seen", 1), ("seen", 2)]
        )
        cursor.executemany("DELETE FROM orders WHERE id = %s", [(3,)])


serve(
    [read, describe, sign_up, add_orders, copy_orders, tidy], psycopg2.Error, lambda it: it.pgcode
)
