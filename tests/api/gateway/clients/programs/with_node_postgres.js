// node-postgres: its pool, named statements, and its makers' cursor and COPY streams.
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copy from "pg-copy-streams";
import Cursor from "pg-cursor";
import { serve } from "./steps.js";

const USERS = "SELECT id, name FROM users ORDER BY id";
const NEW_USER = { name: "new-user", text: "INSERT INTO users (name) VALUES ($1) RETURNING id" };
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const pairs = (rows) => rows.map(({ id, name }) => [id, name]);

async function pooled(work) {
  const db = await pool.connect();
  try {
    return await work(db);
  } finally {
    db.release();
  }
}

const transaction = (work) =>
  pooled(async (db) => {
    try {
      await db.query("BEGIN");
      const result = await work(db);
      await db.query("COMMIT");
      return result;
    } catch (error) {
      await db.query("ROLLBACK");
      throw error;
    }
  });

await serve({
  read: () =>
    pooled(async (db) => {
      const cursor = db.query(new Cursor(USERS));
      const fetched = [...(await cursor.read(1)), ...(await cursor.read(10))];
      await cursor.close();
      const copied = await text(db.query(copy.to(`COPY (${USERS}) TO STDOUT CSV`)));
      const lines = copied.trim().split("\n").map((line) => line.split(","));
      return {
        plain: pairs((await db.query(USERS)).rows),
        prepared: pairs((await db.query({ name: "everyone", text: USERS })).rows),
        cursor: pairs(fetched),
        copy: lines.map(([id, name]) => [Number(id), name]),
      };
    }),

  describe: async () => (await pool.query("SELECT * FROM orders LIMIT 0")).fields.map((it) => it.name),

  sign_up: (name) =>
    transaction(async (db) => {
      const [user] = (await db.query(NEW_USER, [name])).rows;
      await db.query("SAVEPOINT again");
      await db.query(NEW_USER, [name]).catch((error) => {
        if (error.code !== "23505") throw error;
        return db.query("ROLLBACK TO SAVEPOINT again");
      });
      const insert = "INSERT INTO orders (user_id, note) VALUES ($1, 'first') RETURNING id";
      return [user.id, (await db.query(insert, [user.id])).rows[0].id];
    }),

  add_orders: async (notes) => {
    const insert = "INSERT INTO orders (user_id, note) SELECT 1, unnest($1::text[]) RETURNING id";
    return (await pool.query(insert, [notes])).rows.map((row) => row.id);
  },

  copy_orders: (notes) =>
    pooled((db) =>
      pipeline(
        notes.map((note) => `2,"${note.replaceAll('"', '""')}"\n`),
        db.query(copy.from("COPY orders (user_id, note) FROM STDIN CSV")),
      ),
    ),

  tidy: async () => {
    await pool.query("UPDATE orders SET note = 'seen' WHERE id < 3; DELETE FROM orders WHERE id = 3");
  },
});
await pool.end();
