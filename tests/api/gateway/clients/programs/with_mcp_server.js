// A host that calls the tools of an existing PostgreSQL MCP server, as a model would.
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { serve } from "./steps.js";

const host = new Client({ name: "tests", version: "1" });
await host.connect(
  new StdioClientTransport({
    command: fileURLToPath(new URL("node_modules/.bin/postgres-mcp", import.meta.url)),
    args: ["--connection-string", process.env.DATABASE_URL],
  }),
);

// A tool answers with a sentence, and then with any data as JSON.
async function call(name, values) {
  const { content, isError } = await host.callTool({ name, arguments: values });
  const said = content.map((part) => part.text).join("\n");
  if (isError) throw new Error(said);
  return JSON.parse(said.match(/^[[{].*/ms)?.[0] ?? "null");
}

await serve({
  read: async () => {
    const query = "SELECT id, name FROM users WHERE id > $1 ORDER BY id";
    const rows = await call("pg_execute_query", { operation: "select", query, parameters: [0] });
    return { plain: rows.map(({ id, name }) => [id, name]) };
  },

  describe: async () => {
    const table = await call("pg_manage_schema", { operation: "get_info", tableName: "orders" });
    return table.columns.map((column) => column.name);
  },

  // No transaction outlasts a call of a tool, so this is one statement.
  sign_up: async (name) => {
    const sql = `WITH joined AS (INSERT INTO users (name) VALUES ($1) RETURNING id)
      INSERT INTO orders (user_id, note) SELECT id, 'first' FROM joined RETURNING user_id, id`;
    const [order] = await call("pg_execute_sql", { sql, parameters: [name], transactional: true });
    return [order.user_id, order.id];
  },

  add_orders: async (notes) => {
    const sql = "INSERT INTO orders (user_id, note) SELECT 1, unnest($1::text[]) RETURNING id";
    return (await call("pg_execute_sql", { sql, parameters: [notes] })).map((row) => row.id);
  },

  tidy: async () => {
    const sql = "UPDATE orders SET note = 'seen' WHERE id < 3; DELETE FROM orders WHERE id = 3";
    await call("pg_execute_sql", { sql, expectRows: false, transactional: true });
  },
});
await host.close();
