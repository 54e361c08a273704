"""asyncpg: its pool and reset query, its statement cache, portals, batches and binary COPY."""

import asyncio
import csv
import io
from contextlib import suppress
from functools import wraps

import asyncpg
from steps import URL, serve

USERS = "SELECT id, name FROM users ORDER BY id"
NEW_USER = "INSERT INTO users (name) VALUES ($1) RETURNING id"
NEW_ORDER = "INSERT INTO orders (user_id, note) VALUES ($1, $2) RETURNING id"


async def read(db):
    found = {"plain": await db.fetch(USERS), "prepared": await (await db.prepare(USERS)).fetch()}
    async with db.transaction(isolation="repeatable_read", readonly=True):
        found["cursor"] = [row async for row in db.cursor(USERS, prefetch=1)]
    await db.copy_from_query(USERS, output=(copied := io.BytesIO()), format="csv")
    lines = copied.getvalue().decode().splitlines()
    found["copy"] = [(int(key), name) for key, name in csv.reader(lines)]
    return {way: [tuple(row) for row in rows] for way, rows in found.items()}


async def describe(db):
    return [it.name for it in (await db.prepare("SELECT * FROM orders")).get_attributes()]


async def sign_up(db, name):
    async with db.transaction():
        user = await db.fetchval(NEW_USER, name)
        with suppress(asyncpg.UniqueViolationError):
            async with db.transaction():
                await db.execute(NEW_USER, name)
        return user, await db.fetchval(NEW_ORDER, user, "first")


async def add_orders(db, notes):
    return [row["id"] for row in await db.fetchmany(NEW_ORDER, [(1, note) for note in notes])]


async def copy_orders(db, notes):
    records = [(2, note) for note in notes]
    await db.copy_records_to_table("orders", records=records, columns=["user_id", "note"])


async def tidy(db):
    async with db.transaction():
        await db.executemany(
            "UPDATE orders SET note = $1 WHERE id = $2", [("seen", 1), ("seen", 2)]
        )
        # An array's type makes it ask the catalog, in the middle of the transaction.
        await db.execute("DELETE FROM orders WHERE id = ANY($1::int8[])", [3])


async def open_pool():
    return await asyncpg.create_pool(URL, min_size=1, max_size=2)


def pooled(step):
    async def run(*arguments):
        async with pool.acquire() as db:
            return await step(db, *arguments)

    return wraps(step)(lambda *arguments: loop.run(run(*arguments)))


with asyncio.Runner() as loop:
    pool = loop.run(open_pool())
    steps = map(pooled, [read, describe, sign_up, add_orders, copy_orders, tidy])
    serve(steps, asyncpg.PostgresError, lambda it: it.sqlstate)
    loop.run(pool.close())
